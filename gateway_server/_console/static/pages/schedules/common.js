// What the pages of schedules share.

import { html } from "../../html.js";
import { ConfirmButton, ReasonField } from "../../parts/dialog.js";
import { ActionButton } from "../../parts/form.js";
import { Quiet, badge } from "../../parts/layout.js";
import { path } from "../../state/api.js";
import { useUser } from "../../state/session.js";

export const OVERLAP = { skip: "Skip the tick", wait: "Wait for its end", replace: "Stop it", allow: "Run beside it" };
export const MISSED = { latest: "Run the latest", all: "Run all", skip: "Run none" };

export const status = (schedule) => badge(schedule.paused ? "paused" : "active");
export const outcome = (tick) => badge(tick.status ?? tick.outcome);

// A tick is shown as the schedule's own clock has it, which is how the gateway writes it.
const WALL_CLOCK = new Intl.DateTimeFormat(undefined, { weekday: "short", year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZone: "UTC" });
export const tickTime = (text) => text && html`<time datetime=${text} title=${text}>${WALL_CLOCK.format(new Date(`${text.slice(0, 19)}Z`))}</time>`;

export function PauseButton({ schedule: { name, owner, paused } }) {
  const isOwn = useUser().name === owner;
  const resume = ({ send }) => send("POST", path`/schedules/${name}/resume`);
  const pause = ({ send }, { reason }) => send("POST", path`/schedules/${name}/pause`, { query: { owner, reason } });
  if (paused) return isOwn && html`<${ActionButton} work=${resume} aria-label="Resume ${name}">Resume<//>`;
  return html`
    <${ConfirmButton} isSafe label="Pause" subject=${name} question="Pause ${name}?" verb="Pause schedule" submit=${pause}>
      <${Quiet}>It has no ticks until ${isOwn ? "you resume" : "its owner resumes"} it, and those that wait for their turn are dropped. Its jobs go on.<//>
      <${ReasonField} owner=${owner} />
    <//>`;
}

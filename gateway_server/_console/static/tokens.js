import { ADDRESS, call, get, live } from "./api.js";
import { h, patch } from "./dom.js";
import { badge, card, check, confirm, copyable, counted, field, form, quiet, table, time, title } from "./parts.js";

export async function tokensPage(page) {
  const { admin } = page.user;
  const [list, issued] = [h("div"), h("div", { class: "contents", role: "status" })];
  const everybody = check("Everybody’s", { onchange: () => refresh() });

  async function create({ note, expires, service, groups, acts }) {
    const body = { note, expires_in: expires.trim() || null, admin: Boolean(acts), service: service?.trim() || null };
    body.groups = (groups ?? "").split(",").filter((group) => group.trim());
    const { token } = await call("POST", "/tokens", { body });
    issued.replaceChildren(card("Your new token",
      quiet(["It is not shown again. Save it with ", h("code", {}, `gateway login ${ADDRESS} --token`), "."]),
      copyable(token)));
    refresh();
  }

  const revoke = (token) => confirm(`Revoke ${token.id}?`, "Revoke", () => call("DELETE", `/tokens/${token.id}`),
    quiet("Whatever uses it can no longer log in.")).then(() => refresh());

  async function revokeAll(values) {
    const owner = values.owner.trim();
    let ended;
    await confirm(`Log ${owner} out everywhere?`, "Revoke",
      async () => { ended = (await call("DELETE", "/tokens", { query: { owner } })).items; },
      quiet("Their tokens and sessions end, and so do the tokens that they made for services."));
    refresh();
    if (!ended) return null;
    if (!ended.length) return `${owner} has no tokens or sessions.`;
    const count = (kind) => counted(ended.filter((token) => token.kind === kind).length, kind);
    return `Revoked ${count("token")} and ${count("session")} of ${owner}.`;
  }

  const refresh = await live(page, async () => {
    const { items } = await get("/tokens", { all: everybody.control.checked });
    patch(list, table(["Id", "Owner", "Note", "Expires", "Last used", ""], items.map((token) => [
      h("code", {}, token.id),
      [token.owner, token.admin && [" ", badge("admin")]],
      token.kind === "session" ? h("span", { class: "quiet" }, "A browser’s session") : token.note,
      expiry(token),
      time(token.last_used_at),
      h("button", { class: "danger", "aria-label": `Revoke ${token.id}`, onclick: () => revoke(token) }, "Revoke"),
    ]), "There are none."));
  });
  return [
    title("API tokens", admin && h("span", { class: "push" }, everybody)),
    card("New token", form({}, create,
      field("Note", h("input", { name: "note", maxlength: 500 })),
      field("Expires in", h("input", { name: "expires", placeholder: "30 days", size: 9 })),
      admin && [
        field("For a service (optional)", h("input", { name: "service" })),
        field("Its groups", h("input", { name: "groups", size: 12 })),
        check("Acts as an admin", { name: "acts" }),
      ],
      h("button", { class: "primary" }, "Make token"))),
    issued,
    card(null, list),
    admin && card("Log a user out everywhere", form({}, revokeAll,
      field("User", h("input", { name: "owner", required: true, maxlength: 255 })),
      h("button", { class: "danger" }, "Revoke all"))),
  ];
}

function expiry(token) {
  if (new Date(token.expires_at) < Date.now()) return badge("expired");
  return token.ended ? [badge("ended"), " ", token.ended] : time(token.expires_at);
}

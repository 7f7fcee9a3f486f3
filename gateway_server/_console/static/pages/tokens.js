import { html, useEffect, useRef, useState } from "../html.js";
import { ConfirmButton, confirm } from "../parts/dialog.js";
import { Field, Filters, Form } from "../parts/form.js";
import { counted, joined, time } from "../parts/format.js";
import { Card, Copyable, Loaded, Quiet, Title, badge } from "../parts/layout.js";
import { Table, prose } from "../parts/table.js";
import { announce } from "../state/action.js";
import { useFilters } from "../state/address.js";
import { ADDRESS, path } from "../state/api.js";
import { useDraft } from "../state/drafts.js";
import { useQuery } from "../state/query.js";
import { useUser } from "../state/session.js";

const COLUMNS = {
  Id: (token) => html`<code>${token.id}</code>`,
  Owner: (token) => joined([token.owner, token.admin && badge("admin")], " "),
  Note: note,
  Expires: expiry,
  "Last used": (token) => time(token.last_used_at),
};

export function TokensPage() {
  const user = useUser();
  const filters = useFilters({ everybody: false });
  const [issued, setIssued] = useState(null);
  const all = user.admin && filters.values.everybody;
  const query = useQuery(async (get) => {
    // A service's token is listed only among everybody's.
    const { items } = await get("/tokens", { all: all || (issued !== null && issued.owner !== user.name) });
    // This list was asked for after the token was made. If it lacks the token, the secret is dead.
    if (issued && !items.some((token) => token.id === issued.id && !token.ended)) setIssued((now) => (now === issued ? null : now));
    return items.filter((token) => all || token.owner === user.name);
  }, [all]);
  function onIssued(token) {
    setIssued(token);
    if (token.owner !== user.name) filters.set({ everybody: true });
  }
  return html`
    <${Title} text="API tokens">
      ${user.admin && html`<${Filters} filters=${filters}><${Field} name="everybody" label="Everybody’s" type="checkbox" /><//>`}
    <//>
    <${NewToken} onIssued=${onIssued} />
    ${issued && html`<${Issued} key=${issued.id} token=${issued} />`}
    <${Card}>
      <${Loaded} query=${query}>${(tokens) => html`
        <${Table} rows=${tokens} id=${(token) => token.id} columns=${COLUMNS} actions=${revokeButton} empty="There are none." />`}
      <//>
    <//>
    ${user.admin && html`<${RevokeAll} />`}`;
}

function NewToken({ onIssued }) {
  const { admin } = useUser();
  const draft = useDraft("new token", { note: "", expires_in: "", service: "", groups: "", admin: false });
  async function create({ send, signal }, { expires_in, service, groups, ...rest }) {
    const named = groups.split(",").filter((group) => group.trim());
    const body = { ...rest, expires_in: expires_in.trim() || null, service: service.trim() || null, groups: named };
    const { data } = await send("POST", "/tokens", { body });
    if (signal.aborted) return `The token ${data.id} was made after you left its page, and its secret is lost. Revoke it.`;
    onIssued(data);
  }
  return html`
    <${Card} heading="New token">
      <${Form} draft=${draft} submit=${create}>
        <${Field} name="note" label="Note" maxlength="500" />
        <${Field} name="expires_in" label="Expires in" placeholder="30 days" size="9" />
        ${admin && html`
          <${Field} name="service" label="For a service" hint="optional" />
          <${Field} name="groups" label="Its groups" size="12" />
          <${Field} name="admin" label="Acts as an admin" type="checkbox" />`}
        <button class="primary">Make token</button>
      <//>
    <//>`;
}

function Issued({ token }) {
  const element = useRef();
  useEffect(() => element.current.scrollIntoView({ block: "nearest" }), []);
  return html`
    <div ref=${element} role="status">
      <${Card} heading="Your new token">
        <${Quiet}>It expires on ${time(token.expires_at)}, and is not shown again. Save it with <code>gateway login ${ADDRESS} --token</code>.<//>
        <${Copyable} text=${token.token} />
      <//>
    </div>`;
}

function revokeButton(token) {
  const { id, kind, owner, note, current } = token;
  const what = kind === "session" ? `${current ? "this" : "a"} browser’s session` : `the token ${note ? `“${note}”` : id}`;
  return html`
    <${ConfirmButton} label="Revoke" subject=${id} question="Revoke ${what}?" verb="Revoke" submit=${({ send }) => send("DELETE", path`/tokens/${id}`)}>
      <p><code>${id}</code> belongs to ${owner}, and was made on ${time(token.created_at)}.</p>
      <${Quiet}>${current ? "You will be logged out here." : "Whatever uses it can no longer log in."}<//>
    <//>`;
}

function RevokeAll() {
  const draft = useDraft("revoke all");
  function ask(_, values) {
    const owner = values.owner.trim();
    async function submit({ send }) {
      const { items } = (await send("DELETE", "/tokens", { query: { owner } })).data;
      const count = (kind) => counted(items.filter((token) => token.kind === kind).length, kind);
      if (items.length) announce("good", `Revoked ${count("token")} and ${count("session")} of ${owner}.`);
      else announce("warn", `${owner} has no tokens or sessions.`);
    }
    const body = html`<${Quiet}>Their tokens and sessions end, and so do the tokens that they made for services. Their schedules are paused.<//>`;
    confirm({ question: `Log ${owner} out everywhere?`, verb: "Revoke", submit, body });
  }
  return html`
    <${Card} heading="Log a user out everywhere">
      <${Form} draft=${draft} submit=${ask}>
        <${Field} name="owner" label="User" required maxlength="255" />
        <button class="danger">Revoke all</button>
      <//>
    <//>`;
}

function note({ kind, note, current }) {
  if (kind === "session") return current ? prose(html`<strong>This browser’s session</strong>`) : prose("Another browser’s session", "quiet");
  return prose(current ? joined([note, html`<strong>This session was opened with it</strong>`], " · ") : note);
}

function expiry(token) {
  if (new Date(token.expires_at) < Date.now()) return badge("expired");
  return token.ended ? prose([badge("ended"), " ", token.ended]) : time(token.expires_at);
}

// The one place that talks to the gateway. Pages reach it through `useQuery` and `useAction`.

import { store } from "./store.js";

export const ADDRESS = new URL(".", location.href).href.replace(/\/$/, "");
const LONGEST_SILENCE = 20_000;

// The name of the user whom this tab shows. The gateway refuses the tab's requests as anybody else.
export const shownUser = store(null);

// A tag for paths, in which each value stays one segment: path`/jobs/${id}`.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

// Resolves to `{ status, data }`. `as` is "json", "text" or "blob". An error has a `code` only if
// the gateway itself has refused. The time limit is on silence, so a long download does not trip it.
export async function request(method, route, options = {}) {
  const { query = {}, body, headers, signal, as = "json", limit = LONGEST_SILENCE, user = shownUser.get() } = options;
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  const silence = new AbortController();
  let timer;
  function wind() {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), limit);
  }
  let reply, data;
  try {
    wind();
    reply = await fetch(`${ADDRESS}/api/v2${route}${given.size ? `?${given}` : ""}`, {
      method,
      body: body instanceof Blob ? body : body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any([silence.signal, signal].filter(Boolean)),
      headers: {
        "Content-Type": body instanceof Blob ? "application/octet-stream" : "application/json",
        "X-Gateway-Console": "1", // The session's cookie counts only together with this header.
        ...(user && { "X-Gateway-User": encodeURIComponent(user) }),
        ...headers,
      },
    });
    const watched = new Response(reply.body?.pipeThrough(new TransformStream({
      transform(chunk, next) {
        wind();
        next.enqueue(chunk);
      },
    })));
    // A proxy's own page of error is no JSON.
    data = await (reply.ok ? watched[as]() : watched.json().catch(() => null));
  } catch {
    signal?.throwIfAborted();
    throw new Error(silence.signal.aborted ? `The gateway has not answered for ${limit / 1000} seconds.` : "The gateway cannot be reached.");
  } finally {
    clearTimeout(timer);
  }
  signal?.throwIfAborted();
  if (reply.ok) return { status: reply.status, data };
  const message = data?.error ?? `The gateway cannot be reached: its proxy answers ${reply.status}.`;
  throw Object.assign(new Error(message), { status: reply.status, code: data?.code });
}

export const reader = (signal) => async (route, query, options) =>
  (await request("GET", route, { query, signal, ...options })).data;

export const isAboutLogin = (error) => error.status === 401 || error.code === "other_user";

export const ADDRESS = new URL(".", location.href).href.replace(/\/$/, "");
export const SESSION_ENDED = "session-ended";

export async function request(method, path, { body, query = {}, headers } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  let reply;
  try {
    reply = await fetch(`${ADDRESS}/api/v2${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`, {
      method,
      body: body && JSON.stringify(body),
      // The session's cookie counts only together with this header.
      headers: { "X-Gateway-Console": "1", "Content-Type": "application/json", ...headers },
    });
  } catch {
    throw new Error("The gateway cannot be reached.");
  }
  if (reply.ok) return reply;
  if (reply.status === 401 && !headers?.Authorization) dispatchEvent(new Event(SESSION_ENDED));
  const { error } = await reply.json().catch(() => ({ error: `The gateway answered ${reply.status}.` }));
  throw Object.assign(new Error(error), { status: reply.status });
}

export const call = async (...how) => (await request(...how)).json();
export const get = (path, query) => call("GET", path, { query });

// Runs `draw` now, and every two seconds while the page is in view. Returns a way to run it sooner.
export async function live(page, draw) {
  const banner = document.getElementById("request-error");
  let queue = draw();
  await queue;
  async function attempt() {
    try {
      if (!page.signal.aborted) await draw();
      banner.textContent = "";
    } catch (error) {
      if ([403, 404].includes(error.status)) page.fail(error);
      else if (!page.signal.aborted) banner.textContent = `${error.message} Trying again.`;
    }
  }
  const refresh = () => (queue = queue.then(attempt));
  (async () => {
    while (!page.signal.aborted) {
      await new Promise((resolve) => setTimeout(resolve, 2000));
      if (!document.hidden) await refresh();
    }
  })();
  return refresh;
}

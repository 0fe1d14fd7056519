// Talking to the server. The token goes in a header and never in a cookie, so no other site can use it.

const KEY = `surestep-token ${location.pathname}`;

export function signIn(token) {
  if (token) localStorage.setItem(KEY, token);
  else localStorage.removeItem(KEY);
}

export const get = (name, query = {}) => send(`api/${name}?${new URLSearchParams(query)}`, {});

export const post = (name, body) =>
  send(`api/${name}`, { method: "POST", body: JSON.stringify(body) });

async function send(address, options) {
  const token = localStorage.getItem(KEY) ?? "";
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const signal = AbortSignal.timeout(120000);
  const response = await fetch(address, { ...options, headers, signal }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const body = await response.json().catch(() => undefined);
  if (response.ok && body !== undefined) return body;
  if (response.status === 401) dispatchEvent(new Event("signed-out"));
  const error = new Error(body?.message ?? `The server answered ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

/** Calls `work` now, and again after each `pause()`, until `signal` ends it. Gives "do it now". */
export function poll(signal, work, pause) {
  const banner = document.getElementById("offline");
  let timer, running, wanted;
  async function turn() {
    clearTimeout(timer);
    wanted = running;
    if (running || signal.aborted) return;
    running = true;
    try {
      await work();
      banner.hidden = true;
    } catch (error) {
      banner.textContent = `${error.message} What you see may be out of date. Trying again…`;
      banner.hidden = signal.aborted;
    }
    running = false;
    timer = setTimeout(turn, wanted ? 0 : pause() * (document.hidden ? 5 : 1));
  }
  document.addEventListener("visibilitychange", () => document.hidden || turn(), { signal });
  turn();
  return turn;
}

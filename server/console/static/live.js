// Keeping what a page shows up to date.

import { get } from "./api.js";
import { store } from "./store.js";
import { useEffect, useRef, useState } from "./view.js";

const HIDDEN_SLOWDOWN = 5;
const REFUSALS = [400, 401, 403, 404, 409, 414, 422];

/** Why each poll that is failing fails. The shell shows the first. */
export const outages = store(new Map());

/**
 * A hook: reads `api/NAME` now, after each change that this tab makes, and after each pause.
 *
 * `pause` is milliseconds, or a function of the data. Gives `{ data, error, stale }`. While `stale`,
 * the data is still that of an earlier query. `error` is a refusal, such as a 404; when the server is
 * down the data stays, under a banner. Data with a `version` is asked for with `seen`, and stays as
 * it is if the reply is null.
 */
export function useLive(name, query = {}, pause = 3000) {
  const asked = JSON.stringify([name, query]);
  const [state, setState] = useState({});
  const latestPause = useRef();
  latestPause.current = pause;
  useEffect(() => {
    const ending = new AbortController();
    let data;
    async function read() {
      let error;
      try {
        const reply = await get(name, { ...query, seen: data?.version });
        if (reply === null && data) return;
        data = reply;
      } catch (fault) {
        if (!REFUSALS.includes(fault.status)) throw fault;
        [data, error] = [undefined, fault];
      }
      if (!ending.signal.aborted) setState({ asked, data, error });
    }
    const wait = ({ current } = latestPause) => (current.call ? current(data) : current);
    poll(ending.signal, read, wait);
    return () => ending.abort();
  }, [asked]);
  return { data: state.data, error: state.error, stale: state.asked !== asked };
}

/** Calls `work` now, and again after each `pause()`, until `signal` ends it. Gives "do it now". */
export function poll(signal, work, pause) {
  let timer, running, wanted;
  function report(message) {
    if (outages.get().get(signal) === message) return;
    const others = [...outages.get()].filter(([whose]) => whose !== signal);
    outages.set(new Map(message ? [...others, [signal, message]] : others));
  }
  async function turn() {
    clearTimeout(timer);
    wanted = running;
    if (running || signal.aborted) return;
    running = true;
    await work().then(
      () => report(),
      (error) => signal.aborted || report(error.message),
    );
    running = false;
    timer = setTimeout(turn, wanted ? 0 : pause() * (document.hidden ? HIDDEN_SLOWDOWN : 1));
  }
  document.addEventListener("visibilitychange", () => document.hidden || turn(), { signal });
  addEventListener("changed", turn, { signal });
  signal.addEventListener("abort", () => report());
  turn();
  return turn;
}

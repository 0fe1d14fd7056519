// Who this tab is signed in as. Each tab keeps its own token, and a new tab takes the latest.

import { replace } from "./address.js";
import { speakAs, whoHas } from "./api.js";
import { toast } from "./controls.js";
import { dropDrafts, openDrafts } from "./drafts.js";
import { translator } from "./language.js";
import { store } from "./store.js";

const t = translator();
const KEY = `surestep-token ${location.pathname}`;
const SIGNED_OUT = `surestep-signed-out ${location.pathname}`;
const RETRY_MS = 3000;

/** `{ me }`, or `{ problem }` while a token is needed, or `{ outage }` while nobody answers. */
export const session = store({ outage: "" });

/** Whether the server knows the token. If it does not, nothing changes. */
export async function signIn(token) {
  const me = /^[ -~]*$/.test(token) && (await whoHas(token).catch(unlessRefused));
  if (!me) return false;
  sessionStorage.setItem(KEY, token);
  localStorage.setItem(KEY, token);
  speakAs(token, me);
  openDrafts(me);
  session.set({ me });
  return true;
}

/** Signs out every tab that has this token. */
export function signOut() {
  const { tenant, user } = session.get().me;
  dropDrafts();
  new BroadcastChannel(SIGNED_OUT).postMessage([tenant, user]);
  leave();
}

export function watchSession() {
  addEventListener("hashchange", ({ oldURL }) => hasToken() && open(new URL(oldURL).hash));
  addEventListener("refused", () => open());
  addEventListener("storage", ({ key }) => key === KEY && "problem" in session.get() && open());
  new BroadcastChannel(SIGNED_OUT).onmessage = ({ data: [tenant, user] }) => {
    const { me } = session.get();
    if (me?.user === user && me.tenant === tenant) leave();
  };
  open();
}

const hasToken = () => location.hash.startsWith("#token=");

/** A link is `#token=TOKEN`, or `#token=TOKEN#/page`. Its token leaves the address at once. */
function open(before = "") {
  const [, linked, page] = location.hash.match(/^#token=([^#]*)(.*)/) ?? [];
  if (hasToken()) replace(page || (before.startsWith("#/") ? before : "#/inbox"));
  tryTokens(linked);
}

/** The empty token comes last, for a server that knows people by a cookie. */
async function tryTokens(linked) {
  const tokens = [linked, sessionStorage.getItem(KEY), localStorage.getItem(KEY)].filter(Boolean);
  const was = session.get().me;
  try {
    for (const token of new Set([...tokens, ""])) {
      if (!(await signIn(token))) continue;
      const { user } = session.get().me;
      if (linked && token !== linked) {
        toast(t("That link is out of date. You are still signed in as {user}.", { user }));
      } else if (was && was.user !== user) toast(t("You are now signed in as {user}.", { user }));
      return;
    }
    const ended = was ? t("Your sign-in has ended. What you typed is kept.") : "";
    session.set({ problem: linked ? t("That link is out of date.") : ended });
  } catch (error) {
    if (!was) session.set({ outage: error.message });
    setTimeout(tryTokens, RETRY_MS, linked);
  }
}

function leave() {
  if (localStorage.getItem(KEY) === sessionStorage.getItem(KEY)) localStorage.removeItem(KEY);
  sessionStorage.removeItem(KEY);
  toast("");
  session.set({ problem: "" });
}

function unlessRefused(error) {
  if (error.status !== 401) throw error;
}

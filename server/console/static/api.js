// Talking to the server. The token goes in a header and never in a cookie, so no other site can use it.

import { language, translator } from "./language.js";

const t = translator();
const TIMEOUT_MS = 120000;
let credentials = {};

/** From now on this tab speaks with this token, and the server refuses it for anyone but `me`. */
export function speakAs(token, me) {
  const shown = [me.tenant ?? "", me.user].map(encodeURIComponent).join("/");
  credentials = { ...bearer(token), "Surestep-Shown-As": shown };
}

export const whoHas = (token) => send("api/me", {}, bearer(token));

/** Fields that are null or undefined are left out. */
export function get(name, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return signedIn(`api/${name}?${new URLSearchParams(given)}`, {});
}

/** Has all that is live on the page read again. */
export const refresh = () => void dispatchEvent(new Event("changed"));

/** Whether it succeeds or not, the page is then refreshed. */
export const post = (name, body) =>
  signedIn(`api/${name}`, { method: "POST", body: JSON.stringify(body) }).finally(refresh);

const bearer = (token) => ({ Authorization: `Bearer ${token}` });

async function signedIn(address, options) {
  const sentWith = credentials;
  try {
    return await send(address, options, sentWith);
  } catch (error) {
    if (error.status === 401 && sentWith === credentials) dispatchEvent(new Event("refused"));
    throw error;
  }
}

/** An error has the server's `message`, its `status` and the whole `body` of its reply. */
async function send(address, options, given) {
  const headers = { ...given, "Content-Type": "application/json", "Accept-Language": language };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(address, { ...options, headers, signal }).catch(() => {
    throw new Error(t("The server cannot be reached."));
  });
  const { ok, status } = response;
  const body = await response.json().catch(() => undefined);
  if (ok && body !== undefined) return body;
  const error = new Error(body?.message ?? t("The server answered {status}.", { status }));
  throw Object.assign(error, { status, body });
}

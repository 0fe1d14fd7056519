// Signing in, and showing the page that the address names.

import { get, signIn } from "./api.js";
import { action, ago, button, empty, field, fill, h, whose } from "./dom.js";
import { inboxPage, watchInbox } from "./inbox.js";
import { memoryPage } from "./memory.js";
import { metricsPage } from "./metrics.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";

const PAGES = new Map(
  Object.entries({
    inbox: inboxPage,
    runs: runsPage,
    run: runPage,
    memory: memoryPage,
    metrics: metricsPage,
  }),
);
const [main, nav, who] = ["main", "nav", "#who"].map((name) => document.querySelector(name));
let me, session, page;

async function open() {
  close();
  try {
    me = await get("me");
  } catch (error) {
    if (error.status !== 401) fill(main, empty(error.message, "Reload to try again."));
    return;
  }
  session = new AbortController();
  watchInbox(session.signal);
  nav.hidden = false;
  fill(
    who,
    h("bdi", whose(me.tenant, me.user)),
    button("Sign out", () => (signIn(null), location.reload()), "quiet"),
  );
  route();
}

function close() {
  me = null;
  session?.abort();
  page?.abort();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function route() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (token) {
    signIn(token);
    history.replaceState(null, "", "#/inbox");
  }
  if (token || !me) return open();
  const [, given, rest = ""] = location.hash.split("/");
  const name = PAGES.has(given) ? given : "inbox";
  page?.abort();
  page = new AbortController();
  for (const link of nav.children) {
    link.setAttribute("aria-current", link.hash.startsWith(`#/${name}`) ? "page" : "false");
  }
  const thread = new URLSearchParams(`id=${rest}`).get("id");
  fill(main, PAGES.get(name)({ me, signal: page.signal, thread }));
  scrollTo(0, 0);
}

function askForToken() {
  const problem = main.querySelector(".sign-in .problem");
  close();
  if (problem) return fill(problem, "That token is not known.");
  const input = h("input", {
    type: "password",
    required: true,
    pattern: " *[!-~]+ *",
    autocomplete: "current-password",
  });
  const hint = "On your own machine, open the link that surestep console printed.";
  const onsubmit = action(() => (signIn(input.value.trim()), open()));
  const parts = [
    h("h1", "Sign in"),
    field("Token", input, hint),
    h("p.problem", { role: "alert" }),
  ];
  fill(main, h("form.card.sign-in", { onsubmit }, parts, h("button.primary", "Sign in")));
  fill(who);
  nav.hidden = true;
  document.title = "Surestep";
  input.focus();
}

addEventListener("signed-out", askForToken);
addEventListener("hashchange", route);
setInterval(() => {
  for (const time of document.querySelectorAll("time")) time.textContent = ago(time.dateTime);
}, 30000);
route();

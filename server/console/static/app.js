// The frame around every page, and the page that the address names.

import { address } from "./address.js";
import { bound, Button, Empty, Field, Form, Problem, toasts } from "./controls.js";
import { whose } from "./format.js";
import { InboxPage } from "./inbox.js";
import { language, translator } from "./language.js";
import { outages, useLive } from "./live.js";
import { MemoryPage } from "./memory.js";
import { MetricsPage } from "./metrics.js";
import { RunPage } from "./run/page.js";
import { RunsPage } from "./runs.js";
import { session, signIn, signOut, watchSession } from "./session.js";
import { h, render, useEffect, useErrorBoundary, useLayoutEffect, useState } from "./view.js";

const t = translator();
const PAGES = new Map([
  ["inbox", InboxPage],
  ["runs", RunsPage],
  ["run", RunPage],
  ["memory", MemoryPage],
  ["metrics", MetricsPage],
]);

function App() {
  const { me, problem, outage } = session.use();
  const { page: named, id } = address.use();
  const page = PAGES.has(named) ? named : "inbox";
  const person = JSON.stringify([me?.tenant, me?.user]);
  useLayoutEffect(() => void scrollTo(0, 0), [page, id]);
  const icon = h("img", { src: "static/icon.svg", alt: "", width: 22, height: 22 });
  return [
    h(
      "header",
      h("a.brand", { href: "#/inbox" }, icon, "Surestep"),
      me && h(Navigation, { page, key: person }),
      me &&
        h(
          "span",
          { id: "who" },
          h("bdi", whose(me.tenant, me.user)),
          h(Button, { kind: "quiet", onClick: signOut }, t("Sign out")),
        ),
    ),
    h(Outage),
    h(
      "main",
      me && h(Drawn, { key: `${person} ${page} ${id}` }, h(PAGES.get(page), { me, id })),
      problem != null && h(SignIn, { problem }),
      outage && h(Empty, { title: outage }, t("Trying again…")),
    ),
    h(Toast),
  ];
}

/** A page that cannot be drawn, as after an upgrade of the server, must not pass for a live one. */
function Drawn({ children }) {
  const [error] = useErrorBoundary((error) => reportError(error));
  const reload = h(Button, { onClick: () => location.reload() }, t("Reload"));
  return error ? h(Empty, { title: t("This page could not be drawn") }, reload) : children;
}

function Navigation({ page }) {
  const total = useLive("waiting", {}, 2000).data?.total;
  useEffect(() => {
    document.title = total ? `(${total}) Surestep` : "Surestep";
    return () => (document.title = "Surestep");
  }, [total]);
  const item = (name, ...label) =>
    h("a", { href: `#/${name}`, "aria-current": name.startsWith(page) && "page" }, ...label);
  return h(
    "nav",
    item("inbox", t("Inbox"), total > 0 && h("span.count", total)),
    item("runs", t("Runs")),
    item("memory", t("Memory")),
    item("metrics", t("Metrics")),
  );
}

function SignIn({ problem }) {
  const [[token, setToken], [tried, setTried]] = [useState(""), useState(false)];
  async function onSubmit() {
    setTried(true);
    if (!(await signIn(token.trim()))) throw new Error(t("That token is not known."));
  }
  const input = { type: "password", required: true, autocomplete: "current-password" };
  const hint = t("On your own machine, open the link that surestep console printed.");
  return h(
    Form,
    { class: "card sign-in", label: t("Sign in"), onSubmit },
    h("h1", t("Sign in")),
    !tried && h(Problem, problem),
    h(
      Field,
      { label: t("Token"), hint },
      h("input", { ...input, autofocus: true, ...bound(token, setToken) }),
    ),
  );
}

function Outage() {
  const [why] = outages.use().values();
  const text = t("{why} What you see may be out of date. Trying again…", { why });
  return h("p", { id: "offline", role: "status", hidden: !why }, why && text);
}

function Toast() {
  const text = toasts.use();
  return h("p", { id: "toast", role: "status", hidden: !text }, text);
}

document.documentElement.lang = language === "zh" ? "zh-Hans" : language;
watchSession();
document.body.replaceChildren();
render(h(App), document.body);

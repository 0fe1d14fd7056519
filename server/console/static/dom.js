// Building the page. Every string becomes a text node, so nothing from outside is ever markup.

import { toast } from "./controls.js";
import { ago } from "./format.js";
import * as view from "./view.js";

const SHAPES = new Set(["svg", "g", "path", "rect", "text"]);
const UNSEEN =
  /([^\P{C}\n]|[\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]|[^\P{Zs} \u3000])/u;

/** `h("a.row.done", { href }, ...children)`. Attributes are optional. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  const given = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(given)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** A value with nothing hidden: control, bidi and blank characters are spelt out. */
export function exact(text) {
  const code = (part) => `U+${part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  const parts = text.split(UNSEEN);
  if (parts.length > 1000) {
    return parts.map((part, place) => (place % 2 ? `[${code(part)}]` : part)).join("");
  }
  return parts.map((part, place) => (place % 2 ? h("mark", code(part)) : part));
}

/** A function that redraws a node, but only when its data has changed. */
export function region(node, draw) {
  let last;
  return (data) => {
    const now = JSON.stringify(data);
    if (now !== last) fill(node, draw(data));
    last = now;
  };
}

/** A handler that cannot be started twice, and that reports its failure. */
export function action(work, failed = toast) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    const target = event?.currentTarget;
    busy = true;
    target?.setAttribute("aria-busy", "true");
    try {
      await work(event);
    } catch (error) {
      failed(error.message);
    } finally {
      busy = false;
      target?.removeAttribute("aria-busy");
    }
  };
}

export const button = (label, work, kind = "", failed = toast) =>
  h(`button.${kind}`, { type: "button", onclick: action(work, failed) }, label);

export const field = (label, input, hint) =>
  h("label.field", h("span", label), input, hint && h("small", hint));
export const empty = (title, text) => h("div.empty", h("strong", title), h("p", text));
export const pill = (status, label = status) => h(`span.pill.${status}`, label);
export const heading = (title, ...rest) => h("div.heading", h("h1", title), rest);
export const runLink = (thread) => `#/run/${encodeURIComponent(thread)}`;

export function tabs(options, current, choose) {
  const node = h("div.tabs", { role: "group" });
  const pick = (value) => {
    for (const tab of node.children) tab.setAttribute("aria-pressed", tab.value === String(value));
  };
  const tab = ([value, label]) =>
    h("button", { type: "button", value, onclick: () => (pick(value), choose(value)) }, label);
  fill(node, options.map(tab));
  pick(current);
  return node;
}

export function searchBox(label, search) {
  let timer;
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => search(target.value), 200);
  };
  return h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    maxlength: 200,
    oninput,
  });
}

/** A form in a dialog, which stays open and says why if `work` fails. */
export function dialog(title, body, label, work, kind = "primary") {
  const problem = h("p.problem", { role: "alert" });
  const submit = action(
    async () => (await work(), node.close()),
    (text) => fill(problem, text),
  );
  const buttons = [button("Cancel", () => node.close()), h(`button.${kind}`, label)];
  const form = h(
    "form",
    { onsubmit: submit },
    h("h2", title),
    body,
    problem,
    h("div.buttons.end", buttons),
  );
  const node = h("dialog", { onclose: () => node.remove() }, form);
  document.body.append(node);
  node.showModal();
}

export { toast };
export { ago, count, duration, money, percent, whose } from "./format.js";

export function when(at) {
  return h("time", { datetime: at, title: new Date(at).toLocaleString() }, ago(at));
}

export { poll } from "./live.js";

/** Shows a page that is built by hand. */
export const ported = (page) =>
  function Page({ me, id }) {
    const node = view.useRef();
    view.useEffect(() => {
      const ending = new AbortController();
      fill(node.current, page({ me, signal: ending.signal, thread: id }));
      return () => ending.abort();
    }, []);
    return view.h("div", { ref: node });
  };

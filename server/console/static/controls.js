// Buttons, forms and the other parts that pages are made of.

import { ago, localTime } from "./format.js";
import { translator } from "./language.js";
import { store } from "./store.js";
import { h, useEffect, useLayoutEffect, useRef, useState } from "./view.js";

const t = translator();
const [TOAST_MS, TYPING_MS, CLOCK_MS] = [7000, 200, 30000];
const UNSEEN =
  /([^\P{C}\n]|[\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]|[^\P{Zs} \u3000])/u;

/** A value with nothing hidden: control, bidi and blank characters are spelt out. */
export function exact(text) {
  const code = (part) => `U+${part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  const parts = text.split(UNSEEN);
  if (parts.length > 1000) {
    return parts.map((part, place) => (place % 2 ? `[${code(part)}]` : part)).join("");
  }
  return parts.map((part, place) => (place % 2 ? h("mark", code(part)) : part));
}

/** A hook: `[run, busy]`. `run` cannot be started twice at once, and reports what `work` throws. */
export function useAction(work, failed = (error) => toast(error.message)) {
  const [running, [busy, setBusy]] = [useRef(false), useState(false)];
  async function run(event) {
    event?.preventDefault();
    if (running.current) return;
    setBusy((running.current = true));
    try {
      await work(event);
    } catch (error) {
      failed(error);
    } finally {
      setBusy((running.current = false));
    }
  }
  return [run, busy];
}

/** A hook: whether something has been true for this long without a break. */
export function useLasted(isTrue, ms) {
  const [lasted, setLasted] = useState(false);
  useEffect(() => {
    const timer = isTrue && setTimeout(setLasted, ms, true);
    return () => (clearTimeout(timer), setLasted(false));
  }, [isTrue]);
  return isTrue && lasted;
}

/** The second click of a double click does nothing: it may have landed on another button. */
const once = (handle) => (event) => (event.detail > 1 ? event.preventDefault() : handle?.(event));

/** `kind` is `primary`, `danger`, `quiet` or `link`. */
export function Button({ onClick, failed, kind = "", ...rest }) {
  const [run, busy] = useAction(onClick, failed);
  return h(`button.${kind}`, { type: "button", onClick: once(run), "aria-busy": busy, ...rest });
}

/** Fields, then what `onSubmit` threw, then a button with the `label` and any `others`. */
export function Form({ onSubmit, label, kind = "primary", others, children, ...rest }) {
  const [problem, setProblem] = useState("");
  const [run, busy] = useAction(
    () => (setProblem(""), onSubmit()),
    (error) => setProblem(error.message),
  );
  return h(
    "form",
    { onSubmit: run, ...rest },
    children,
    h(Problem, problem),
    h("div.buttons", h(`button.${kind}`, { onClick: once(), "aria-busy": busy }, label), others),
  );
}

/** What went wrong. It scrolls into view when it appears. */
export function Problem({ children }) {
  const node = useRef();
  useEffect(() => void node.current?.scrollIntoView({ block: "nearest" }), [children]);
  return children ? h("p.problem", { role: "alert", ref: node }, children) : null;
}

/** A hook for a dialog that is open for as long as it is drawn: `[ref, close]`. */
function useModal() {
  const ref = useRef();
  useLayoutEffect(() => ref.current.showModal(), []);
  return [ref, () => ref.current?.close()];
}

/** A `Form` in a dialog, which closes when `onSubmit` succeeds. */
export function Dialog({ title, onSubmit, onClose, children, ...form }) {
  const [ref, close] = useModal();
  const others = h(Button, { onClick: close }, t("Cancel"));
  const submit = async () => (await onSubmit(), close());
  return h(
    "dialog",
    { ref, onClose, "aria-label": title },
    h(Form, { ...form, others, onSubmit: submit }, h("h2", title), children),
  );
}

/** A wide dialog for something long, with any `actions` below it. */
export function Viewer({ title, actions, onClose, children }) {
  const [ref, close] = useModal();
  return h(
    "dialog.viewer",
    { ref, onClose, "aria-label": title },
    h("div.titled", h("h2", title), h(Button, { kind: "quiet", onClick: close }, t("Close"))),
    h("div.stack.viewed", { tabindex: 0 }, children),
    actions && h("div.buttons", actions),
  );
}

/** The props that tie an input to a value: `h("input", bound(text, setText))`. */
export const bound = (value, set) => ({ value, onInput: ({ target }) => set(target.value) });

export const Field = ({ label, hint, children }) =>
  h("label.field", h("span", label), children, hint && h("small", hint));

export const Panel = ({ title, children, ...rest }) =>
  h("section.card", rest, h("h2", title), children);

/** What a person must not miss. It stays for as long as it is so. */
export const Notice = ({ tone, title, children }) =>
  h(`section.callout.${tone}`, { role: "status" }, h("strong", title), children);

/** `rows` are `[label, value]`. */
export const Facts = ({ rows }) =>
  h(
    "dl.facts",
    rows.map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );

export const Empty = ({ title, children }) => h("div.empty", h("strong", title), h("p", children));
export const Heading = ({ title, children }) => h("div.heading", h("h1", title), children);
export const Pill = ({ tone, children }) => h(`span.pill.${tone}`, children ?? t(tone));

/** `options` are `[value, label]`. */
export function Tabs({ options, value, onChange }) {
  const tab = ([own, label]) =>
    h(
      "button",
      { type: "button", "aria-pressed": String(own) === String(value), onClick: () => onChange(own) },
      label,
    );
  return h("div.tabs", { role: "group" }, options.map(tab));
}

/** Calls `onChange` when the typing pauses. */
export function SearchBox({ label, value, onChange }) {
  const [typed, setTyped] = useState(value);
  useLayoutEffect(() => setTyped(value), [value]);
  useLayoutEffect(() => {
    const timer = typed !== value && setTimeout(onChange, TYPING_MS, typed);
    return () => clearTimeout(timer);
  }, [typed]);
  const about = { type: "search", placeholder: label, "aria-label": label, maxlength: 200 };
  return h("input", { ...about, ...bound(typed, setTyped) });
}

const clock = store(0);
setInterval(() => clock.set(Date.now()), CLOCK_MS);

/** "5 min ago", kept current, with the local time as its title. */
export function When({ at }) {
  clock.use();
  return h("time", { datetime: at, title: localTime(at) }, ago(at));
}

export const toasts = store("");
let hiding;

/** A passing word. What a person must not miss belongs on the page. */
export function toast(text) {
  toasts.set(text);
  clearTimeout(hiding);
  hiding = setTimeout(toasts.set, TOAST_MS, "");
}

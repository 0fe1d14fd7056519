// Preact, with a short way to write elements. Every string becomes a text node, never markup.

import { createElement, isValidElement } from "./vendor/preact.js";

export { Fragment, render } from "./vendor/preact.js";
export {
  useEffect,
  useErrorBoundary,
  useId,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
} from "./vendor/hooks.js";

/** `h("a.row.done", { href }, ...children)` or `h(Component, props, ...)`. Props are optional. */
export function h(type, ...children) {
  const hasProps = children[0]?.constructor === Object && !isValidElement(children[0]);
  const props = hasProps ? children.shift() : {};
  if (typeof type !== "string") return createElement(type, props, ...children);
  const [tag, ...classes] = type.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return createElement(tag, { ...props, class: names || undefined }, ...children);
}

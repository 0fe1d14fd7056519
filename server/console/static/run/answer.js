// A run's answer. The server has parsed its Markdown into a tree, of which only known tags are drawn.

import { Button } from "../controls.js";
import { h, useState } from "../view.js";
import { t } from "./words.js";

const TAGS = new Set(
  "p br hr em strong s code pre blockquote ul ol li table thead tbody tr th td".split(" "),
);

export function Answer({ run }) {
  const [asText, setAsText] = useState(false);
  const isOutdated = run.status === "done" && run.writes.some(({ state }) => state === "undone");
  const title = run.status === "done" ? t("Answer") : t("So far");
  const { rich_answer: tree } = run;
  const isPlain = !tree || (tree.length === 1 && tree[0].children.every((n) => n === run.answer));
  return h(
    `section.card.answer.${isOutdated ? "outdated" : ""}`,
    h(
      "div.titled",
      h("h2", isOutdated ? t("Answer, given before the undo") : title),
      !isPlain &&
        h(
          Button,
          { kind: "link", onClick: () => setAsText(!asText) },
          asText ? t("Show formatted") : t("Show as written"),
        ),
    ),
    tree && !asText ? h("div.markdown", tree.map(drawn)) : h("p.prose", run.answer),
    run.reason && !run.answer.includes(run.reason) && h("p.why", run.reason),
  );
}

function drawn(node) {
  if (typeof node === "string") return node;
  const { tag, href, host, start, align } = node;
  const children = node.children.map(drawn);
  if (tag === "a") {
    const link = h("a", { href, target: "_blank", rel: "noopener noreferrer" }, children);
    return [link, h("small", ` (${host})`)];
  }
  if (/^h[1-6]$/.test(tag)) return h("h3", children);
  const element = h(TAGS.has(tag) ? tag : "span", { start, class: align }, ...children);
  return tag === "table" ? h("div.scrolls", { tabindex: 0 }, element) : element;
}

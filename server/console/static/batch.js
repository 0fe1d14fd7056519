// Like requests as one card: what they have in common, what stands out, and one decision for all.

import { post } from "./api.js";
import { button, exact, fill, h, pill, runLink } from "./dom.js";

export function batchCard(batch, decided, showAll) {
  const [foot, problem] = [h("div.foot"), h("p.problem", { role: "alert" })];
  const count = batch.requests.length;
  const row = ([name, text]) => h("div", h("dt", exact(name)), h("dd", h("code", exact(text))));
  const odd = Object.values(batch.outliers);
  const card = h(
    "article.card.request.batch",
    h(
      "div.meta",
      pill("approval", `${count} alike`),
      h("a.task", { href: runLink(batch.thread_id) }, h("bdi", batch.task)),
    ),
    h("h2", h("code", batch.tool)),
    h("dl.arguments", Object.entries(batch.summary).map(row)),
    odd.length > 0 && h("p.why", h("b", "These stand out, and are shown below:")),
    odd.map((why) => h("p.why", exact(why))),
    problem,
    foot,
  );
  const decide = (choice, said) => async () => {
    card.deciding = true;
    try {
      const { note } = await post("decide", { id: batch.id, choice, thread: batch.thread_id });
      card.classList.add("settled");
      fill(foot, h("div.buttons", { role: "status" }, h("strong", `${said} all ${count}. ${note}`)));
    } finally {
      card.deciding = false;
      decided();
    }
  };
  const failed = (text) => fill(problem, text);
  const offers = { approve: ["Approve", "Approved", "primary"], reject: ["Reject", "Rejected", ""] };
  const choose = (choice) => {
    const [label, said, kind] = offers[choice];
    return button(`${label} all ${count}`, decide(choice, said), kind, failed);
  };
  fill(foot, h("div.buttons", batch.choices.map(choose), button("Show each", showAll, "quiet")));
  // A click that was meant for what stood here before must not decide this.
  card.inert = true;
  setTimeout(() => (card.inert = false), 600);
  return card;
}

// Which cards a list holds, and in what order. An entry is `{ key, card }` or `{ key, batch, tally }`.

const MOST_KEPT = 200;
const UNEVENTFUL = ["done", "taken", "repeat", "asked_again", "undone"];

export const waits = ({ card, tally }) => !(card?.decision || tally);

/** Whether it has ended as its decision meant it to. */
export function isUneventful({ card, tally }) {
  if (tally) return !(tally.troubled.length || tally.stages.due || tally.stages.running);
  if (!card?.decision) return false;
  return card.decision.type === "reject" || (UNEVENTFUL.includes(card.fate.stage) && !card.fate.why);
}

/** What the server is to report on, wherever it now stands. */
export const toKeep = (entries) => entries.slice(-MOST_KEPT).map(nameOf);

const nameOf = ({ key, batch }) => batch?.span ?? key;

/**
 * The entries after a reply. Each stays in its place, which a call that asks again takes over. What
 * came of a card follows it; other new doubts go first, and other new requests last. A new batch
 * replaces its members' cards, but for those that this person has `acts` on.
 */
export function merged(before, reply, asked, acts) {
  const cards = new Map([...reply.requests, ...reply.kept].map((card) => [card.id, card]));
  const keys = new Set(before.map(({ key }) => key));
  const isComing = (entry) => !(entry.card || entry.batch || asked.includes(entry.key));
  let entries = before.flatMap((entry) => {
    if (entry.batch) return withBatch(entry, reply, keys);
    if (cards.has(entry.key)) return { key: entry.key, card: cards.get(entry.key) };
    return isComing(entry) ? entry : [];
  });
  const has = (id) => entries.some(({ key, batch, tally }) => (batch ? !tally && batch.id : key) === id);

  for (const entry of [...entries]) {
    const next = cards.get(entry.card?.fate?.next);
    if (!next || reply.order.includes(entry.key)) continue;
    const place = entries.indexOf(entry);
    if (!has(next.id)) entries.splice(place + 1, 0, { key: next.id, card: next });
    if (entry.card.fate.stage === "asked_again") entries.splice(place, 1);
  }
  for (const id of reply.order.filter((id) => !has(id))) {
    const [card, batch] = [cards.get(id), reply.batches.find((each) => each.id === id)];
    const comesLater = card?.decision
      ? ({ key }) => reply.order.indexOf(key) > reply.order.indexOf(id)
      : (entry) => card?.kind === "doubt" && entry.card?.kind !== "doubt";
    const isReplaced = ({ key }) => batch?.requests.includes(key) && !(reply.order.includes(key) || acts[key]);
    const place = entries.findIndex(batch ? isReplaced : comesLater);
    entries = entries.filter((entry) => !isReplaced(entry));
    entries.splice(place < 0 ? entries.length : place, 0, { key: id, card, batch });
  }
  return entries;
}

/** A batch goes on as the same card, unless requests that had no card of their own have left it. */
function withBatch({ key, batch }, { batches, tallies }, keys) {
  const live = batches.find(({ requests }) => requests.some((id) => batch.requests.includes(id)));
  const isSame = live && batch.requests.every((id) => live.requests.includes(id) || keys.has(id));
  const tally = tallies[batch.span];
  if (isSame) return { key, batch: live };
  return tally ? { key, batch, tally } : [];
}

// Why a run did what it did, point by point.

import { Button, Facts } from "../controls.js";
import { localTime } from "../format.js";
import { useLive } from "../live.js";
import { h, useState } from "../view.js";
import { t } from "./words.js";

const RARELY_MS = 60000;
const IN_UTC = /(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d) UTC/g;

export function Why({ run }) {
  if (!run.points.length) return h("p.soft", t("It has called no tool."));
  return h(
    "ol.points",
    run.points.map((point, place) => h(Point, { run, point, place })),
  );
}

function Point({ run, point, place }) {
  const { title, worker, tone, facts, at } = point;
  const [isWhole, setWhole] = useState(false);
  const [isCall, isCut] = [/^[\w.-]+\(/.test(title), facts.some(([, text]) => text.endsWith("…"))];
  return h(
    `li.${tone}`,
    h(
      "h3",
      { title: localTime(at) },
      worker && h("span.soft", `${worker}: `),
      isCall ? h("code", title) : title,
    ),
    isWhole ? h(WholeFacts, { run, place, facts, key: facts.length }) : h(LocalFacts, { run, facts }),
    isCut &&
      h(
        Button,
        { kind: "link", onClick: () => setWhole(!isWhole) },
        isWhole ? t("Show less") : t("Show all of it"),
      ),
  );
}

function WholeFacts({ run, place, facts }) {
  const asked = { thread: run.thread_id, number: run.run, place, unmasked: run.unmasked };
  const { data, stale } = useLive("point", asked, RARELY_MS);
  return h(LocalFacts, { run, facts: data && !stale ? data.facts : facts });
}

/** With the time of a decision in local time. Any other time is data, and stays as it is. */
function LocalFacts({ run, facts }) {
  function local(written, day, time) {
    const at = run.decided_at.find((each) => each.startsWith(`${day}T${time}`));
    return at ? localTime(at) : written;
  }
  return h(Facts, { rows: facts.map(([label, text]) => [label, text.replace(IN_UTC, local)]) });
}

// Any graph as a column of nodes: edges that skip ahead arc to the right, and those that go back to the left.

import { h } from "../view.js";
import { t } from "./words.js";

const [WIDTH, NODE, HEIGHT, PITCH] = [300, 132, 24, 36];

export function Graph({ nodes, edges, now, status }) {
  const places = new Map(nodes.map(({ name }, place) => [name, place]));
  const middle = (name) => places.get(name) * PITCH + HEIGHT / 2 + 2;
  const open = ["running", "paused", "interrupted"].includes(status);

  function edge([from, to, times]) {
    const [gap, start, end] = [places.get(to) - places.get(from), middle(from), middle(to)];
    const side = gap > 0 ? 1 : -1;
    const x = WIDTH / 2 + (side * NODE) / 2;
    const out = x + side * Math.min(14 + Math.abs(gap) * 14, 105);
    const d =
      gap === 1
        ? `M${WIDTH / 2} ${start + HEIGHT / 2}V${end - HEIGHT / 2}`
        : `M${x} ${start + 4}C${out} ${start + 4} ${out} ${end - 4} ${x} ${end - 4}`;
    const tip = gap === 1 ? "m-3-4l3 4l3-4" : `m${side * 5}-3l${-side * 5} 3l${side * 5} 3`;
    return h(`path.${times ? "taken" : ""}`, { d: times ? d + tip : d });
  }

  function node({ name, visits }) {
    const state = open && name === now ? `now.${status}` : visits ? "visited" : "";
    const label =
      (name.length > 16 ? `${name.slice(0, 15)}…` : name) + (visits > 1 ? ` ×${visits}` : "");
    return h(
      `g.${state}`,
      h("rect", {
        x: (WIDTH - NODE) / 2,
        y: middle(name) - HEIGHT / 2,
        width: NODE,
        height: HEIGHT,
        rx: 12,
      }),
      h("text", { x: WIDTH / 2, y: middle(name) + 4 }, label),
    );
  }

  const visited = nodes.filter(({ visits }) => visits).map(({ name }) => name);
  const about = {
    viewBox: `0 0 ${WIDTH} ${nodes.length * PITCH - 8}`,
    role: "img",
    "aria-label": t("Visited: {nodes}", { nodes: visited.join(", ") }),
  };
  return h("svg.graph", about, [...edges].sort((a, b) => a[2] - b[2]).map(edge), nodes.map(node));
}

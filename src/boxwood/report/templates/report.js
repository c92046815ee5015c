// The pictures of a report: filters, the threshold slider and the enlarged view.
// Kinds and counts are worked out in Python. A level is a place in `data.cuts`, the slider's thresholds.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

const [MISSED, RIGHT, IGNORED] = [0, 6, 7]; // as in evaluation/mistakes.py
const [EVERYTHING, ANY_MISTAKE, ANY_CLASS] = [-2, -1, -1];
const CARDS_AT_ONCE = 24;
const MOST_TAGS = 8; // on a card; more would hide the picture

let matching = [];
let shown = CARDS_AT_ONCE;
let viewed = 0;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const shapeOf = (picture) => picture.size[0] / picture.size[1];
const isMistake = (box) => box.kind < RIGHT;

function percent(part, whole) {
  if (!whole) return "-";
  const value = Math.round((100 * part) / whole);
  return `${part > 0 && part < whole ? Math.min(Math.max(value, 1), 99) : value}%`;
}

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function filters() {
  return { kind: +byId("kind").value, label: +byId("label").value, level: +byId("level").value };
}

// A picture's labels and detections at one threshold. Places are in ten-thousandths of its sides.
function boxesOf(picture, level) {
  const labels = picture.truth.map(([x, y, width, height, label, counts, seenUntil]) => {
    const kind = !counts ? IGNORED : seenUntil < level ? MISSED : RIGHT;
    return { source: "truth", x, y, width, height, label, kind };
  });
  const detections = picture.found.map(([x, y, width, height, label, kind, keptUntil, score, trueLabel]) => {
    return { source: "found", x, y, width, height, label, kind, keptUntil, score, trueLabel };
  });
  return [...labels, ...detections.filter((box) => box.keptUntil >= level)];
}

function fits(box, { kind, label }) {
  const ofKind = kind === EVERYTHING || (kind === ANY_MISTAKE ? isMistake(box) : box.kind === kind);
  return ofKind && (label === ANY_CLASS || box.label === label);
}

function describe(box) {
  const name = data.classes[box.label];
  const what = box.source === "truth" ? name : `${name} ${(box.score / 100).toFixed(2)}`;
  if (!isMistake(box)) return box.kind === IGNORED ? `${what}, not scored` : what;
  const misnamed = box.trueLabel >= 0 && box.trueLabel !== box.label;
  return `${what}: ${misnamed ? `labelled ${data.classes[box.trueLabel]}` : data.kinds[box.kind].toLowerCase()}`;
}

// The classes that say how a box, or its name, is drawn.
function look(box) {
  return `${box.source} ${isMistake(box) ? "mistake" : box.kind === IGNORED ? "ignored" : ""}`;
}

function outline(box, chosen) {
  const node = element("div", `box ${look(box)}`);
  // Labels stay clear under a filter by kind, since a wrong detection is judged against them.
  const isPlainLabel = box.source === "truth" && !isMistake(box);
  node.classList.toggle("faint", !fits(box, isPlainLabel ? { ...chosen, kind: EVERYTHING } : chosen));
  node.title = describe(box);
  const [left, top, width, height] = [box.x, box.y, box.width, box.height].map((value) => `${value / 100}%`);
  Object.assign(node.style, { left, top, width, height });
  return node;
}

// Above its box where there is room, and running towards the middle of the picture.
function tag(box, text) {
  const node = element("span", `tag ${look(box)}`, text);
  node.style.top = `max(0px, ${box.y / 100}% - 1.35em)`;
  if (box.x < 5000) node.style.left = `${box.x / 100}%`;
  else node.style.right = `${100 - (box.x + box.width) / 100}%`;
  return node;
}

// Removes each tag that would cover an earlier one.
function thinOutTags(parent) {
  const measured = [...parent.querySelectorAll(".tag")].map((node) => [node, node.getBoundingClientRect()]);
  const kept = [];
  for (const [node, a] of measured) {
    if (kept.some((b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)) node.remove();
    else kept.push(a);
  }
}

function stage(picture, shape, marks) {
  const [outer, inner] = [element("div", "stage"), element("div", "picture")];
  outer.style.setProperty("--stage", shape);
  outer.style.setProperty("--shape", shapeOf(picture));
  if (picture.image) {
    picture.node ??= Object.assign(new Image(), { src: picture.image, alt: "" }); // kept, so as not to flicker
    inner.append(picture.node.isConnected ? picture.node.cloneNode() : picture.node);
  }
  for (const mark of marks) inner.append(mark);
  outer.append(inner);
  return outer;
}

// Every card has the shape of the typical picture, within reason.
const shapes = data.pictures.map(shapeOf).sort((a, b) => a - b);
const cardShape = Math.min(Math.max(shapes[shapes.length >> 1], 0.75), 1.8);

function card(picture, place) {
  const chosen = filters();
  const boxes = boxesOf(picture, chosen.level);
  const mistakes = boxes.filter((box) => isMistake(box) && fits(box, { ...chosen, kind: EVERYTHING }));
  const named = mistakes.filter((box) => fits(box, chosen));
  const tags = named.length > MOST_TAGS ? [] : named.map((box) => tag(box, data.kinds[box.kind]));
  const tally = data.kinds
    .map((name, kind) => [mistakes.filter((box) => box.kind === kind).length, name])
    .filter(([count]) => count)
    .map(([count, name]) => `${name} ${count}`.replaceAll(" ", "\u00a0"));
  const verdict = tally.join(" · ") || "No mistakes";
  const node = element("button", "card");
  node.append(
    stage(picture, cardShape, [...boxes.map((box) => outline(box, chosen)), ...tags]),
    element("span", "name", picture.name),
    element("span", "muted", verdict + (picture.image ? "" : " (boxes only)")),
  );
  node.onclick = () => enlarge(place);
  return node;
}

// A line of the enlarged view's list. Pointing at it shows its box alone.
function listing(box, drawn) {
  const node = element("li", "", describe(box));
  node.prepend(element("i", `box ${look(box)}`));
  node.tabIndex = 0;
  node.onpointermove = node.onfocus = () => drawn.classList.add("pointed");
  node.onpointerleave = node.onblur = () => drawn.classList.remove("pointed");
  return node;
}

function enlarge(place) {
  if (!matching[place]) return;
  viewed = place;
  const [picture, chosen] = [matching[place], filters()];
  const boxes = boxesOf(picture, chosen.level);
  const outlines = new Map(boxes.map((box) => [box, outline(box, chosen)]));
  const listed = boxes
    .filter((box) => fits(box, chosen) && (isMistake(box) || box.source === "found"))
    .sort((a, b) => isMistake(b) - isMistake(a) || (b.score ?? 0) - (a.score ?? 0));
  const tags = (listed.length > MOST_TAGS ? listed.filter(isMistake) : listed).map((box) => tag(box, describe(box)));
  byId("viewed").textContent = picture.name;
  byId("enlarged").replaceChildren(stage(picture, shapeOf(picture), [...outlines.values(), ...tags]));
  byId("listed").replaceChildren(...listed.map((box) => listing(box, outlines.get(box))));
  if (!byId("viewer").open) byId("viewer").showModal();
  thinOutTags(byId("enlarged"));
}

// Over all the pictures that were scored, and not only those on the page.
function showFigures({ label, level }) {
  const ofClass = (rows) => (label === ANY_CLASS ? rows : [rows[label]]);
  const count = (kind) => sum(ofClass(data.counts).map((kinds) => kinds[kind]?.[level] ?? 0));
  const counts = data.kinds.map((_, kind) => count(kind));
  byId("threshold").value = data.cuts[level];
  byId("level").ariaValueText = data.cuts[level];
  byId("precision").value = percent(count(RIGHT), count(RIGHT) + sum(counts) - counts[MISSED]);
  byId("recall").value = percent(count(RIGHT), sum(ofClass(data.objects)));
  for (const option of byId("kind").options) {
    const kind = +option.value;
    if (kind >= 0) option.text = `${data.kinds[kind]} (${counts[kind].toLocaleString("en")})`;
  }
}

function update() {
  const chosen = filters();
  const filtered = chosen.kind !== EVERYTHING || chosen.label !== ANY_CLASS;
  const fitting = (picture, level) => boxesOf(picture, level).filter((box) => fits(box, chosen));
  // Ranked at the report's own threshold, so that cards keep their order while the slider moves.
  matching = data.pictures
    .filter((picture) => !filtered || fitting(picture, chosen.level).length)
    .map((picture) => [fitting(picture, data.chosen).filter(isMistake).length, picture])
    .sort(([a], [b]) => b - a)
    .map(([, picture]) => picture);
  showFigures(chosen);
  byId("matching").value = `${matching.length} of ${data.pictures.length} pictures`;
  byId("cards").replaceChildren(); // frees the images for the new cards
  byId("cards").append(...matching.slice(0, shown).map(card));
  thinOutTags(byId("cards"));
  byId("more").hidden = shown >= matching.length;
}

function choose({ kind = EVERYTHING, label = ANY_CLASS }) {
  byId("kind").value = kind;
  byId("label").value = label;
  byId("level").value = data.chosen;
  shown = CARDS_AT_ONCE;
  update();
}

byId("kind").append(
  new Option("Everything", EVERYTHING),
  new Option("Any mistake", ANY_MISTAKE),
  ...data.kinds.map((name, kind) => new Option(name, kind)),
);
byId("label").append(new Option("All", ANY_CLASS), ...data.classes.map((name, label) => new Option(name, label)));
byId("level").max = data.cuts.length - 1;
byId("controls").oninput = update;
byId("controls").onreset = (event) => {
  event.preventDefault();
  choose({});
};
byId("more").onclick = () => {
  shown += CARDS_AT_ONCE;
  update();
};
for (const link of document.querySelectorAll("a[href='#pictures']")) link.onclick = () => choose(link.dataset);
byId("previous").onclick = () => enlarge(viewed - 1);
byId("next").onclick = () => enlarge(viewed + 1);
byId("viewer").onkeydown = ({ key }) => {
  if (key === "ArrowLeft" || key === "ArrowRight") enlarge(viewed + (key === "ArrowLeft" ? -1 : 1));
};
byId("viewer").onclick = ({ target }) => {
  if (target === byId("viewer")) target.close(); // on the backdrop
};
byId("controls").hidden = false;
choose({});

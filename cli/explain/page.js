// Draws the data of page.cpp. A trace's text reaches the page only through textContent.
"use strict";

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const count = data.blocks.length / 5;
const end = data.events + 1;

const born = new Uint32Array(count);
for (let i = 0, at = 0; i < count; i++) born[i] = at += data.blocks[5 * i];
const died = (i) => born[i] + data.blocks[5 * i + 1];
const address = (i) => data.blocks[5 * i + 2];
const size = (i) => data.blocks[5 * i + 3];
const wholeSize = (i) => data.wholes[i]?.[0] ?? size(i);
const startsBlock = (i) => !data.wholes[i]?.[1];
const stack = (i) => data.stacks[data.blocks[5 * i + 4]];
const siteOf = Uint32Array.from(born, (_, i) => stack(i)[0]);
const blockCount = born.filter((_, i) => startsBlock(i)).length;

const whole = () => ({ time: [0, end], space: [0, Math.max(data.space, 1)] });
let view = whole();
let chosenSite = -1;
let chosenCurve = [];

function bytes(value) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 5);
  return `${Number((value / 1024 ** power).toPrecision(4))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

function moment(event) {
  const seconds = data.seconds[Math.min(Math.floor(event / data.step), data.seconds.length - 1)];
  return `event ${event.toLocaleString("en")}` + (seconds === undefined ? "" : ` (${seconds.toFixed(3)} s)`);
}

const palette = [
  [55, 110, 190], [230, 130, 40], [60, 155, 95], [200, 70, 80], [140, 100, 185], [40, 165, 180],
  [150, 105, 80], [215, 115, 175], [165, 165, 45], [95, 115, 135],
];
const colourOf = new Uint8Array(data.names.length);
const pixel = ([r, g, b], shade = 1) => (255 << 24) | ((b * shade) << 16) | ((g * shade) << 8) | (r * shade);

// In the order of the digits of data.kinds. Each has a curve of itself and those before it.
const categories = [["weights", 0], ["gradients", 3], ["optimizer", 4], ["activations", 2], ["other", 9]]
  .map(([name, colour], kind) => ({ name, colour, curve: curveOf((i) => data.kinds && data.kinds[i] <= kind) }));
const byCategory = () => data.kinds !== "" && element("by-category").checked;

function curveOf(counts) {
  const curve = new Float64Array(data.live.length + 1);
  for (let i = 0; i < count; i++) {
    if (!counts(i)) continue;
    curve[Math.ceil(born[i] / data.step)] += size(i);
    curve[Math.ceil(died(i) / data.step)] -= size(i);
  }
  for (let i = 1; i < curve.length; i++) curve[i] += curve[i - 1];
  return curve;
}

// The sites, by what they hold at the peak.
const sites = (() => {
  const all = data.names.map((name, id) => ({ id, name, atPeak: 0, blocks: 0 }));
  for (let i = 0; i < count; i++) {
    if (startsBlock(i)) all[siteOf[i]].blocks++;
    if (born[i] <= data.peak && data.peak < died(i)) all[siteOf[i]].atPeak += size(i);
  }
  const used = all.filter((each) => each.blocks).sort((a, b) => b.atPeak - a.atPeak || b.blocks - a.blocks);
  used.forEach((each, rank) => (colourOf[each.id] = rank % palette.length));
  return used;
})();

// Each stretch of held memory, as [from, until, low, high].
const heldAreas = (() => {
  const areas = [];
  let open = [];
  for (let i = 0; i < data.holdings.length; i += 4) {
    const [when, low, length, taken] = data.holdings.slice(i, i + 4);
    const high = low + length;
    if (taken) {
      open.push([when, end, low, high]);
      continue;
    }
    const rest = [];
    open = open.filter((each) => {
      if (each[3] <= low || each[2] >= high) return true;
      areas.push([each[0], when, each[2], each[3]]);
      if (each[2] < low) rest.push([when, end, each[2], low]);
      if (each[3] > high) rest.push([when, end, high, each[3]]);
      return false;
    }).concat(rest);
  }
  return areas.concat(open);
})();

function fitted(id) {
  const canvas = element(id);
  canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
  canvas.height = Math.max(1, Math.round(canvas.clientHeight * devicePixelRatio));
  return canvas.getContext("2d");
}

function drawMarks(context) {
  const { width, height } = context.canvas;
  const mark = (event, colour) => {
    context.fillStyle = colour;
    const x = ((event + 0.5 - view.time[0]) / (view.time[1] - view.time[0])) * width;
    context.fillRect(Math.min(x, x > width ? x : width - 2), 0, 1.5 * devicePixelRatio, height);
  };
  mark(data.peak, "#1c2430");
  for (const each of data.failures) mark(each, "#e00020");
}

function drawCurves() {
  const context = fitted("curves");
  const { width, height } = context.canvas;
  const top = 1.05 * [data.live, data.held].flat().reduce((a, b) => Math.max(a, b), 1);
  const perPixel = (view.time[1] - view.time[0]) / width;
  const stacked = categories.map(({ curve, colour }, kind) => [kind < 4 ? curve : data.live, `rgb(${palette[colour]})`]);
  const live = byCategory() ? stacked.reverse() : [[data.live, "#7ea3d8"]];
  const layers = [[data.held, "#d9dee6"], ...live, [chosenCurve, "#e68228"]];
  for (const [curve, colour] of layers) {
    context.fillStyle = colour;
    for (let x = 0; x < width && curve.length; x++) {
      const first = Math.floor((view.time[0] + x * perPixel) / data.step);
      const last = Math.min(Math.floor((view.time[0] + (x + 1) * perPixel) / data.step), curve.length - 1);
      let most = 0;
      for (let i = first; i <= last; i++) most = Math.max(most, curve[i]);
      context.fillRect(x, height * (1 - most / top), 1, height);
    }
  }
  drawMarks(context);
  element("scale").textContent =
    `0 to ${bytes(top)}. ${byCategory() ? "The colours are" : "Blue is"} live${data.held.length ? ", light grey is held" : ""}` +
    `${chosenSite < 0 ? "" : ", orange is the chosen site"}. The black line is the peak` +
    `${data.failures.length ? ", and red lines are failed requests" : ""}.`;
}

// Pixels are set by hand: half a million calls of fillRect would take seconds.
function drawSpace() {
  const context = fitted("space");
  const { width, height } = context.canvas;
  const image = context.createImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const [[t0, t1], [a0, a1]] = [view.time, view.space];
  const [across, up] = [width / (t1 - t0), height / (a1 - a0)];
  const paint = (from, until, low, high, colour, edge) => {
    if (until <= t0 || from >= t1 || high <= a0 || low >= a1) return;
    const x0 = Math.max(Math.floor((from - t0) * across), 0);
    const x1 = Math.min(Math.max(Math.round((until - t0) * across), x0 + 1), width);
    const y0 = Math.max(Math.floor((low - a0) * up), 0);
    const y1 = Math.min(Math.max(Math.round((high - a0) * up), y0 + 1), height);
    for (let y = y0; y < y1; y++) {
      const row = (height - 1 - y) * width;
      const shade = y === y0 && y1 - y0 > 3 ? edge : colour;
      if (x1 - x0 < 8) for (let x = x0; x < x1; x++) pixels[row + x] = shade;
      else pixels.fill(shade, row + x0, row + x1);
    }
  };
  for (const area of heldAreas) paint(...area, pixel([217, 222, 230]), pixel([217, 222, 230]));
  const [fills, edges] = [1, 0.75].map((shade) => palette.map((each) => pixel(each, shade)));
  const sorted = byCategory();
  let shown = 0;
  for (let i = 0; i < count; i++) {
    if (chosenSite >= 0 && siteOf[i] !== chosenSite) continue;
    const colour = sorted ? categories[data.kinds[i]].colour : colourOf[siteOf[i]];
    paint(born[i], died(i), address(i), address(i) + size(i), fills[colour], edges[colour]);
    if (startsBlock(i)) shown++;
  }
  context.putImageData(image, 0, 0);
  drawMarks(context);
  element("about-space").textContent =
    `${shown.toLocaleString("en")} blocks in ${bytes(a1 - a0)}` +
    `${data.placedByWeir ? ", where weir's pool puts them" : ""}${heldAreas.length ? ". Grey is held but free" : ""}.` +
    (blockCount < data.allBlocks ? ` Shortened: the picture and the table have only the largest and longest-lived of ${data.allBlocks.toLocaleString("en")}.` : "");
}

function draw() {
  drawCurves();
  drawSpace();
  element("ticks").replaceChildren(...[0, 0.25, 0.5, 0.75, 1].map((share) => {
    const event = Math.min(Math.round(view.time[0] + share * (view.time[1] - view.time[0])), data.events);
    return Object.assign(document.createElement("span"), { textContent: moment(event) });
  }));
}

let waiting = false;
function drawSoon() {
  if (!waiting) requestAnimationFrame(() => ((waiting = false), draw()));
  waiting = true;
}

function choose(site) {
  chosenSite = site === chosenSite ? -1 : site;
  chosenCurve = chosenSite < 0 ? [] : curveOf((i) => siteOf[i] === chosenSite);
  listSites();
  draw();
}

function listSites() {
  const most = 100;
  const found = sites.filter((each) => each.name.toLowerCase().includes(element("search").value.toLowerCase()));
  element("sites").replaceChildren();
  for (const each of found.slice(0, most)) {
    const row = element("sites").insertRow();
    for (const text of [bytes(each.atPeak), each.blocks.toLocaleString("en"), each.name]) row.insertCell().textContent = text;
    if (!byCategory()) row.lastChild.style.borderLeft = `10px solid rgb(${palette[colourOf[each.id]]})`;
    row.setAttribute("aria-selected", each.id === chosenSite);
    row.tabIndex = 0;
    row.onclick = () => choose(each.id);
    row.onkeydown = (event) => event.key === "Enter" && choose(each.id);
  }
  element("more-sites").textContent = found.length > most ? `and ${found.length - most} more` : "";
}

// Moves and scales one axis of the view, within the whole.
function adjust(axis, anchorShare, factor, shiftShare) {
  const [low, high] = view[axis];
  const limit = whole()[axis][1];
  const length = Math.min(Math.max((high - low) * factor, Math.min(4, limit)), limit);
  const start = low + anchorShare * (high - low - length) + shiftShare * length;
  view[axis][0] = Math.min(Math.max(start, 0), limit - length);
  view[axis][1] = view[axis][0] + length;
  drawSoon();
}

function describeBlock(event, place, slackEvents, slackBytes) {
  let best = -1;
  for (let i = 0; i < count && born[i] <= event + slackEvents; i++) {
    if (died(i) <= event - slackEvents || (chosenSite >= 0 && siteOf[i] !== chosenSite)) continue;
    if (address(i) > place + slackBytes || address(i) + size(i) <= place - slackBytes) continue;
    best = i;
    if (born[i] <= event && event < died(i) && address(i) <= place && place < address(i) + size(i)) break;
  }
  if (best < 0) return "";
  const [site, ...frames] = stack(best).map((id) => data.names[id]);
  return [
    `${best in data.wholes ? "a piece of " : ""}${bytes(wholeSize(best))} (${wholeSize(best).toLocaleString("en")} bytes), ${data.kinds && categories[data.kinds[best]].name + ", "}${site}`,
    `from ${born[best] ? moment(born[best]) : "before the trace"} to ${died(best) < end ? moment(died(best)) : "the end"}`,
    ...frames.map((each) => "  " + each),
  ].join("\n");
}

function describeMoment(event) {
  const point = Math.floor(event / data.step);
  return `${moment(Math.floor(event))}: ${bytes(data.live[point] ?? 0)} live` +
    (data.held.length ? `, ${bytes(data.held[point] ?? 0)} held` : "");
}

for (const canvas of [element("curves"), element("space")]) {
  const shares = (event) => {
    const box = canvas.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, 1 - (event.clientY - box.top) / box.height];
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const factor = (event.deltaY || event.deltaX) < 0 ? 0.7 : 1 / 0.7;
    adjust(event.shiftKey ? "space" : "time", shares(event)[event.shiftKey ? 1 : 0], factor, 0);
  }, { passive: false });
  canvas.onpointermove = (event) => {
    const tip = element("tip");
    if (event.buttons) {
      adjust("time", 0, 1, -event.movementX / canvas.clientWidth);
      if (canvas.id === "space") adjust("space", 0, 1, event.movementY / canvas.clientHeight);
      tip.hidden = true;
      return;
    }
    const [x, y] = shares(event);
    const [events, space] = [view.time[1] - view.time[0], view.space[1] - view.space[0]];
    const when = view.time[0] + x * events;
    tip.textContent = canvas.id === "curves" ? describeMoment(when)
      : describeBlock(when, view.space[0] + y * space, events / canvas.clientWidth, space / canvas.clientHeight);
    tip.hidden = !tip.textContent;
    tip.style.left = "0";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight))}px`;
  };
  canvas.onpointerleave = () => (element("tip").hidden = true);
}

element("reset").onclick = () => ((view = whole()), choose(-1));
element("colouring").hidden = !data.kinds;
element("by-category").onchange = () => ((element("legend").hidden = !byCategory()), listSites(), draw());
for (const { name, colour } of categories) {
  const key = element("legend").appendChild(document.createElement("span"));
  key.textContent = name;
  key.style.borderColor = `rgb(${palette[colour]})`;
}
element("search").oninput = listSites;
onresize = drawSoon;
document.title = element("title").textContent = data.file;
element("report").textContent = data.report.slice(data.report.indexOf("\n") + 1);
listSites();
draw();

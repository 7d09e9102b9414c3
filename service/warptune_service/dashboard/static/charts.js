// Draws each [data-chart] from the JSON that the page carries.

const COLOURS = ["#4c7cf3", "#e8883a", "#22a884", "#b569d6", "#35aed0", "#d9659b", "#96a83a", "#a3795a", "#8390a6"];
const UNITS = { time: "µs", bandwidth: "GB/s" };
const drawn = new WeakMap();

const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
// Plotly reads a few HTML tags in any text that it is given.
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function axis(title, more) {
  const text = { text: plain(title), standoff: 8, font: { size: 12 } };
  return { title: text, gridcolor: style("--line"), zeroline: false, automargin: true, ...more };
}

// Plotly labels a log axis with bare digits between the decades, which is easily misread.
function logAxis(title, values) {
  const decades = Math.log10(Math.max(...values) / Math.min(...values));
  if (!(decades > 0.6)) return axis(title, { type: "linear" });
  return axis(title, { type: "log", dtick: decades > 3 ? 1 : "D2", minorloglabels: "complete", tickformat: ",~g" });
}

function colourOf(data, target) {
  return COLOURS[[...new Set(data.series.map((series) => series.target))].indexOf(target) % COLOURS.length];
}

// One size makes no curve, so the winner stands between the two figures that it is judged by.
function atOneSize(data, figure) {
  const traces = data.series.map(({ target, standing, points: [point] }) => {
    const color = colourOf(data, target);
    const shape = standing.startsWith("stale") ? "x" : standing === "estimated" ? "/" : "";
    return {
      type: "bar",
      name: plain(`${target}, ${standing}`),
      x: ["default schedule", "tuned", "copy"],
      y: ["default", "tuned", "copy"].map((key) => point[figure][key]),
      texttemplate: `${standing.endsWith("estimated") ? "~" : ""}%{y:,.${figure === "time" ? "3r" : "4~r"}}`,
      textposition: "outside",
      cliponaxis: false,
      hovertemplate: `%{y:,.4~r} ${UNITS[figure]}<extra>%{fullData.name}</extra>`,
      marker: { color, line: { color, width: 1 }, pattern: { shape, solidity: 0.25 } },
    };
  });
  const yaxis = axis(UNITS[figure], { rangemode: "tozero", tickformat: ",~g" });
  return [traces, { xaxis: axis("", { showgrid: false }), yaxis, bargap: 0.5, bargroupgap: 0.08 }];
}

function bySize(data, figure) {
  if (data.one_size) return atOneSize(data, figure);
  const traces = data.series.flatMap(({ target, standing, points }) => {
    const color = colourOf(data, target);
    const trace = (key) => ({
      x: points.map((point) => Math.max(point.x, 0.5)), // a size of 0 has no place on a log axis
      y: points.map((point) => point[figure][key]),
      text: points.map((point) => plain(point.label)),
      hovertemplate: `%{text}<br>%{y:,.4~r} ${UNITS[figure]}<extra>%{fullData.name}</extra>`,
    });
    const symbol = { measured: "circle", estimated: "circle-open" }[standing] ?? "x";
    const result = {
      ...trace("tuned"),
      name: plain(`${target}, ${standing}`),
      mode: standing.startsWith("stale") ? "markers" : "lines+markers",
      line: { color, width: 2, dash: standing === "measured" ? "solid" : "dash" },
      marker: { color, symbol, size: 8, line: { width: symbol === "circle-open" ? 2 : 0 } },
    };
    if (figure === "time" || standing !== "measured") return [result];
    const limit = { mode: "lines+markers", line: { color, width: 1.5, dash: "dot" }, opacity: 0.75 };
    const marker = { symbol: "line-ew-open", size: 12, color };
    return [result, { ...trace("copy"), ...limit, marker, name: plain(`${target}, copy limit`) }];
  });
  const sizes = new Map(data.series.flatMap((series) => series.points.map(({ x, tick }) => [Math.max(x, 0.5), tick])));
  const ticks = { tickvals: [...sizes.keys()], ticktext: [...sizes.values()] };
  const xaxis = axis(data.axis, { type: "log", ...(sizes.size <= 10 ? ticks : { dtick: 1 }) });
  const times = traces.flatMap((trace) => trace.y).filter(Boolean);
  const yaxis = figure === "time" ? logAxis("µs", times) : axis("GB/s", { rangemode: "tozero", tickformat: ",~g" });
  return [traces, { xaxis, yaxis }];
}

function byTrial({ points, measured }) {
  const times = points.map(([, time]) => time).filter(Boolean);
  const groups = new Map();
  const best = { x: [], y: [] };
  let current;
  for (const [number, time, kind, sizes, knobs] of points) {
    const name = time ? kind : "failed";
    if (!groups.has(name)) groups.set(name, { x: [], y: [], text: [] });
    const group = groups.get(name);
    const lines = [`trial ${number}, ${sizes}`, time ? `${measured ? "" : "~"}${time.toFixed(2)} µs` : kind];
    group.x.push(number);
    group.y.push(time ?? 0);
    group.text.push([...lines, ...knobs.split(" ").slice(0, 16)].map(plain).join("<br>"));
    if (!time) continue;
    if (sizes !== current) best.x.push(null), best.y.push(null); // each size has its own best
    current = sizes;
    best.x.push(number);
    best.y.push(Math.min(time, best.y.at(-1) ?? Infinity));
  }
  const size = points.length > 1000 ? 4 : 7;
  const traces = [...groups].map(([name, group], at) => ({
    ...group,
    name: plain(name.slice(0, 48)),
    mode: "markers",
    yaxis: name === "failed" ? "y2" : "y",
    hovertemplate: "%{text}<extra>%{fullData.name}</extra>",
    marker:
      name === "failed"
        ? { symbol: "x", size, color: style("--bad") }
        : { symbol: measured ? "circle" : "circle-open", size, color: COLOURS[at % COLOURS.length], line: { width: measured ? 0 : 1.5 } },
  }));
  const line = { shape: "hv", width: 1.5, color: style("--muted") };
  traces.unshift({ ...best, name: "best so far", mode: "lines", line, hoverinfo: "skip" });
  const layout = { xaxis: axis("trial", { showgrid: false, tickformat: ",d", dtick: points.length < 8 ? 1 : null }) };
  layout.yaxis = logAxis(measured ? "µs" : "µs, estimated", times);
  if (groups.has("failed")) {
    // Failures have no time, so they get a strip of their own.
    layout.yaxis.domain = [0, 0.9];
    layout.yaxis2 = axis("", { domain: [0.92, 1], tickvals: [0], ticktext: ["failed"], fixedrange: true });
  }
  if (!points.length) {
    layout.xaxis.visible = layout.yaxis.visible = false;
    layout.annotations = [{ text: "No trials yet.", showarrow: false, xref: "paper", yref: "paper" }];
  }
  return [traces, layout];
}

function draw(always) {
  for (const chart of document.querySelectorAll("[data-chart]")) {
    if (!window.Plotly) {
      chart.textContent = "Charts need the plotly package on the server: pip install plotly";
      chart.className = "empty";
      continue;
    }
    const json = document.getElementById(chart.dataset.source).textContent;
    if (!always && drawn.get(chart) === json) continue;
    drawn.set(chart, json);
    const kind = chart.dataset.chart;
    const [traces, layout] = kind === "trials" ? byTrial(JSON.parse(json)) : bySize(JSON.parse(json), kind);
    const shared = {
      font: { family: style("--sans"), size: 11.5, color: style("--muted") },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      margin: { l: 68, r: 16, t: 8, b: 52 },
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
      hoverlabel: { bgcolor: style("--card"), bordercolor: style("--edge"), font: { color: style("--text") }, namelength: -1 },
      uirevision: kind, // keeps the reader's zoom through updates
    };
    Plotly.react(chart, traces, { ...shared, ...layout }, { displayModeBar: false, responsive: true });
  }
}

document.addEventListener("refreshed", () => draw(false));
document.addEventListener("redraw", () => draw(true));
draw(true);

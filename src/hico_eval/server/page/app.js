// Names from the store reach the page only through textContent and attributes, never as markup.
import * as api from "./api.js";

const PAGE = 40, HITS = 24, STRIP = 8, EXCERPT_S = 8;
const $ = (id) => document.getElementById(id);
const running = {};
let info, query = null, next = null;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

const breakable = (name) => name.split(/(?<=[/_])/).flatMap((part) => [part, element("wbr")]);

const picture = (video, time) =>
  info.shows_videos ? [element("img", { loading: "lazy", alt: "", src: api.thumbnail(video, time) })] : [];

function say(id, text, failed = false) {
  $(id).textContent = text;
  $(id).classList.toggle("error", failed);
}

/** Run `work` in place of any that still writes to the same status line, and show how it ends there. */
async function attempt(status, waiting, work) {
  running[status]?.abort();
  const { signal } = (running[status] = new AbortController());
  say(status, waiting);
  try {
    const text = await work(signal);
    if (!signal.aborted) say(status, text);
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) showLogin(true);
    say(status, error.message, true);
  }
}

function showLogin(needed) {
  $("login").hidden = !needed;
  document.querySelector("main").hidden = needed;
  if (needed) $("token").focus();
}

function listVideos(after = "") {
  attempt("videos-status", "Loading…", async (signal) => {
    const page = await api.videos({ limit: PAGE, contains: $("filter").value, after }, signal);
    const items = page.videos.map((video, at) => {
      const duration = page.durations[at];
      const label = element("span", { className: "name" }, ...breakable(video), element("br"),
        element("span", { className: "quiet" }, clock(duration)));
      const button = element("button", { value: video, onclick: () => go({ video }) }, ...picture(video, duration / 2), label);
      return element("li", {}, button);
    });
    $("videos")[after ? "append" : "replaceChildren"](...items);
    if (after) items[0]?.firstChild.focus();
    next = page.next;
    $("more").hidden = next === null;
    markCurrent();
    return page.total ? `${page.total.toLocaleString()} found` : "No video has that name.";
  });
}

function markCurrent() {
  for (const button of $("videos").querySelectorAll("button")) button.ariaCurrent = String(button.value === query?.video);
}

const linkTo = (moment) => `?${new URLSearchParams({ ...moment, one: +$("one").checked, others: +$("others").checked })}`;

function go(moment) {
  history.pushState(null, "", linkTo(moment));
  followLink();
  $("query-title").focus();
}

function followLink() {
  const link = new URLSearchParams(location.search), video = link.get("video");
  $("one").checked = link.get("one") !== "0";
  $("others").checked = link.get("others") !== "0";
  show(video === null ? "Pick a video to find moments like it" : video);
  if (video === null) return attempt("hits-status", "", () => "They appear here. The address bar holds a link to each search.");
  return attempt("hits-status", "Searching…", async (signal) => {
    const { duration, times } = await api.firstClip(video, signal);
    const last = Math.ceil(duration * 10) / 10, start = Math.min(Number(link.get("start")) || 0, last);
    query = { video, duration, start, end: Math.min(Math.max(Number(link.get("end") ?? start + (times[0]?.[1] ?? 1)) || 0, start), last) };
    $("start").max = $("end").max = last;
    const moments = Array.from({ length: STRIP }, (_, at) => ((at + 0.5) * duration) / STRIP);
    $("strip").replaceChildren(...moments.flatMap((time) => picture(video, time)));
    $("moment").hidden = false;
    $("play-query").hidden = !info.shows_videos;
    markCurrent();
    drawMoment();
    return findHits(signal);
  });
}

function show(title) {
  query = null;
  $("query-title").replaceChildren(...breakable(title));
  $("moment").hidden = $("play-query").hidden = true;
  $("hits").replaceChildren();
  markCurrent();
}

function drawMoment() {
  for (const edge of ["start", "end"]) {
    $(edge).value = query[edge];
    $(edge).ariaValueText = $(`${edge}-text`).textContent = clock(query[edge]);
  }
  $("span").style.left = `${(100 * query.start) / query.duration}%`;
  $("span").style.width = `${(100 * (Math.min(query.end, query.duration) - query.start)) / query.duration}%`;
}

async function findHits(signal) {
  const { video, duration, start, end, vector } = query;
  const subject = vector ? { vector } : { video, start: Math.min(start, duration), end, exclude_self: $("others").checked };
  $("hits").ariaBusy = "true";
  try {
    const { hits } = await api.search({ ...subject, k: HITS, one_per_video: $("one").checked }, signal);
    $("hits").replaceChildren(...hits.map(hitCard));
    return hits.length ? `${hits.length} by cosine, best first` : "The store has nothing else to compare with.";
  } catch (error) {
    if (!signal.aborted) $("hits").replaceChildren();
    throw error;
  } finally {
    if (!signal.aborted) $("hits").ariaBusy = "false";
  }
}

function searchAgain() {
  if (!query) return;
  if (query.video) history.replaceState(null, "", linkTo({ video: query.video, start: +query.start.toFixed(3), end: +query.end.toFixed(3) }));
  attempt("hits-status", "Searching…", findHits);
}

function hitCard({ video, start, end, score }) {
  const moment = { video, start: +start.toFixed(3), end: +end.toFixed(3) };
  const link = element("a", { className: "name", href: linkTo(moment), title: "Search from this moment" }, ...breakable(video));
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(moment);
  };
  const facts = element("span", { className: "facts" },
    element("span", { className: "quiet" }, `${clock(start)}–${clock(end)}`), element("strong", {}, score.toFixed(3)));
  const player = element("button", { ariaLabel: `Play ${video} from ${clock(start)}`, onclick: () => play(video, start) },
    ...picture(video, (start + end) / 2));
  return element("li", {}, ...(info.shows_videos ? [player] : []), element("div", {}, facts, link));
}

function play(video, start) {
  const screen = $("player").querySelector("video");
  $("player-title").textContent = `${video} from ${clock(start)}`;
  $("play-on").disabled = true;
  $("play-on").onclick = () => play(video, start + EXCERPT_S);
  screen.onloadedmetadata = () => ($("play-on").disabled = screen.duration < EXCERPT_S - 0.01);
  $("player").showModal();
  attempt("player-status", "Loading…", async (signal) => {
    const excerpt = await api.excerpt(video, start, EXCERPT_S, signal);
    URL.revokeObjectURL(screen.src);
    screen.src = URL.createObjectURL(excerpt);
    return `Up to ${EXCERPT_S} seconds at a time, without sound.`;
  });
}

function searchByFile(file) {
  if (!file || !info?.embeds) return;
  history.pushState(null, "", location.pathname);
  show(file.name);
  attempt("hits-status", "Sending the video and working out its features…", async (signal) => {
    if (file.size > info.limits.max_upload_mb * 1e6) throw new Error(`The file is over the limit of ${info.limits.max_upload_mb} MB.`);
    const { features } = await api.embed(file, signal);
    query = { vector: features.reduce((sum, row) => sum.map((value, at) => value + row[at])) };
    return findHits(signal);
  });
}

function start() {
  attempt("summary", "Loading…", async () => {
    info = await api.info().catch((error) => {
      throw error.status === 401 ? new api.Refusal("", 401) : error;
    });
    showLogin(false);
    $("upload").hidden = !info.embeds;
    listVideos();
    followLink();
    const facts = [`${info.videos.toLocaleString()} videos`, `${info.clips.toLocaleString()} clips`, `${info.width} wide`];
    return [...facts, info.recipe.notes?.model, `${info.search.method} search`].filter(Boolean).join(" · ");
  });
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  attempt("login-status", "Checking…", async () => {
    await api.login($("token").value.trim());
    $("token").value = "";
    start();
    return "";
  });
};
$("filter").oninput = () => listVideos();
$("more").onclick = () => listVideos(next);
for (const edge of ["start", "end"]) {
  $(edge).oninput = () => {
    const time = $(edge).valueAsNumber, length = query.end - query.start;
    if (edge === "start") Object.assign(query, { start: time, end: Math.min(time + length, +$("end").max) });
    else Object.assign(query, { end: time, start: Math.min(query.start, time) });
    drawMoment();
  };
  $(edge).onchange = searchAgain;
}
$("timeline").onclick = ({ clientX, currentTarget }) => {
  const { left, width } = currentTarget.getBoundingClientRect(), length = query.end - query.start;
  query.start = Math.max(0, Math.min(((clientX - left) / width) * query.duration - length / 2, query.duration - length));
  query.end = query.start + length;
  drawMoment();
  searchAgain();
};
$("one").onchange = $("others").onchange = searchAgain;
$("play-query").onclick = () => play(query.video, query.start);
$("player").onclose = () => {
  running["player-status"]?.abort();
  $("player").querySelector("video").removeAttribute("src");
  $("player").querySelector("video").load();
};
$("file").onchange = () => {
  searchByFile($("file").files[0]);
  $("file").value = "";
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover" && info?.embeds === true);
  if (event.type === "drop") searchByFile(event.dataTransfer.files[0]);
};
onpopstate = () => {
  if (!location.hash) followLink();
};
start();

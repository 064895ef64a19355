// The server's routes. Paths are relative, so that the page also works behind a proxy's prefix.

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function ask(path, options = {}) {
  let response;
  try {
    response = await fetch(path, options);
  } catch (error) {
    throw error.name === "AbortError" ? error : new Refusal("The server can't be reached.", 0);
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Refusal(body.detail ?? `The server answered ${response.status}.`, response.status);
}

const json = async (path, options) => (await ask(path, options)).json();
const posting = (body, signal) => ({
  method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), signal,
});
const about = (route, video, query) => `v1/${route}/${encodeURIComponent(video)}?${new URLSearchParams(query)}`;

export const login = (token) => ask("login", posting({ token }));
export const info = () => json("v1/info");
export const videos = (query, signal) => json(`v1/videos?${new URLSearchParams(query)}`, { signal });
export const firstClip = (video, signal) => json(about("features", video, { start: 0, end: 0 }), { signal });
export const search = (query, signal) => json("v1/search", posting(query, signal));
export const embed = (file, signal) => json("v1/embed", { method: "POST", body: file, signal });
export const thumbnail = (video, time) => about("thumbnail", video, { time: time.toFixed(2) });
export const excerpt = async (video, start, seconds, signal) =>
  (await ask(about("excerpt", video, { start, seconds }), { signal })).blob();

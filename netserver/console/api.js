// One request to the node that served the page.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query Empty entries are left out. */

/** Why there is no answer. */
export class Failure extends Error {
  /**
   * @param {string} message
   * @param {number | null} status `null` if nothing came back.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined && value !== false);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/**
 * It is relative to the page, which a proxy may have put under any path.
 * @param {string} route
 * @param {Query} query
 */
export function address(route, query) {
  const url = new URL(`api/${route}${queryString(query)}`, location.href);
  // `fetch` refuses a URL with credentials. The browser sends those that the page was opened with.
  url.username = url.password = "";
  return url.href;
}

/**
 * @param {string} url
 * @param {AbortController} request
 * @param {number} limitSeconds
 * @returns {Promise<object | Failure>}
 */
export async function get(url, request, limitSeconds) {
  const timer = setTimeout(() => request.abort(), limitSeconds * 1000);
  try {
    const response = await fetch(url, { signal: request.signal, cache: "no-store" });
    const body = await response.json().catch(() => null);
    request.signal.throwIfAborted();
    if (response.ok && body) return body;
    const cause = body?.error ?? `the answer, with status ${response.status}, is not JSON`;
    return new Failure(String(cause), response.status);
  } catch {
    return new Failure(request.signal.aborted ? `no answer came in ${limitSeconds} s` : "the connection failed", null);
  } finally {
    clearTimeout(timer);
  }
}

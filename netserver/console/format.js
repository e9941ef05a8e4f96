// Figures as people read them. An absent one is a dash.

/** @typedef {number | null | undefined} Figure */

export const ABSENT = "–";

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const EXACT_CLOCK = new Intl.DateTimeFormat("en-GB", {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
});

/**
 * At most three digits, in the largest of `units` that fits. Each is a thousand times the last.
 * @param {Figure} value
 * @param {string[]} units
 */
function scaled(value, units) {
  if (value === null || value === undefined) return ABSENT;
  let [rest, unit] = [value, 0];
  while (rest >= 999.5 && unit < units.length - 1) [rest, unit] = [rest / 1000, unit + 1];
  return `${Number(rest.toFixed(rest < 99.95 ? 1 : 0))}${units[unit]}`;
}

/** @param {Figure} value */
export const whole = (value) => (value === null || value === undefined ? ABSENT : WHOLE.format(value));

/** @param {Figure} value */
export const compact = (value) => scaled(value, ["", "k", "M", "G", "T"]);

/** @param {Figure} value */
export const bytes = (value) => scaled(value, [" B", " kB", " MB", " GB", " TB", " PB"]);

/** @param {Figure} value */
export const byteRate = (value) => scaled(value, [" B/s", " kB/s", " MB/s", " GB/s", " TB/s"]);

/** @param {Figure} value */
export const rate = (value) => scaled(value, ["/s", "k/s", "M/s", "G/s"]);

/** @param {Figure} seconds */
export const duration = (seconds) => scaled(seconds && seconds * 1e6, [" µs", " ms", " s"]);

/** @param {Figure} share */
export const percent = (share) => (share === null || share === undefined ? ABSENT : `${Math.round(share * 100)}%`);

/** @param {number} unixMs */
export const clock = (unixMs) => CLOCK.format(unixMs);

/** @param {number} unixMs */
export const exactClock = (unixMs) => EXACT_CLOCK.format(unixMs);

/** @param {number} seconds */
export function age(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${Math.max(0, Math.floor(seconds))} s`;
  if (hours < 1) return `${minutes} min`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} text */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// Numbers and times as text.

const NONE = "–";

export const whole = (value) => value?.toLocaleString("en", { maximumFractionDigits: 0 }) ?? NONE;
export const fixed = (value) => value?.toLocaleString("en", { minimumFractionDigits: 3, maximumFractionDigits: 3 }) ?? NONE;
export const compact = (value) => value?.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }) ?? NONE;
export const plural = (count, noun, nouns = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : nouns}`;
export const words = (slug) => slug.replaceAll(/[_-]/g, " ");

// No digit before the point is rounded away.
export function number(value, digits = 3) {
  if (value == null) return NONE;
  const power = value && Math.floor(Math.log10(Math.abs(value)));
  if (power > 8 || power < -5) return value.toExponential(digits - 1);
  return value.toLocaleString("en", { maximumSignificantDigits: Math.max(digits, power + 1) });
}

// With as many digits as it takes for different values to read differently.
export function apart(...values) {
  for (let digits = 3; ; digits++) {
    const texts = values.map((value) => number(value, digits));
    if (new Set(texts).size === new Set(values).size || digits === 17) return texts;
  }
}

// Only all reads as 100%, and only none as 0%.
export function percent(value, digits = 1) {
  if (value == null) return NONE;
  const text = (100 * value).toFixed(digits);
  const misleads = value > 0 && value < 1 && Number(text) % 100 === 0 && digits < 6;
  return misleads ? percent(value, digits + 1) : `${text}%`;
}

export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");
export const day = (time) => new Date(time * 1000).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
export const moment = (time) => (day(time) === day(Date.now() / 1000) ? clock(time) : `${day(time)} ${clock(time)}`);

export function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

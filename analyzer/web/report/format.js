// Formats quantities as src/format/units.rs does.

/** @param {number} value */
const threeDigits = (value) => value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0);

/** @param {number} seconds */
export function formatDuration(seconds) {
  const whole = Math.round(seconds);
  if (seconds === 0) return "0 s";
  if (seconds < 0.9995) return `${threeDigits(1e3 * seconds)} ms`;
  if (seconds < 600) return `${threeDigits(seconds)} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

/** @param {number} kibibytes */
export function formatSize(kibibytes) {
  if (kibibytes < 1) return `${Math.round(1024 * kibibytes)} B`;
  const unit = Math.min(Math.floor(Math.log2(kibibytes) / 10), 5);
  return `${threeDigits(kibibytes / 1024 ** unit)} ${"KMGTPE"[unit]}iB`;
}

/** @param {number} percent */
export const formatPercent = (percent) => `${percent.toFixed(percent > 0 && percent < 9.95 ? 1 : 0)}%`;

/**
 * Returns labels that fit beside a chart. Large and small values take an SI prefix, as in `1.5M`.
 * @param {number[]} ticks
 */
export function valueLabels(ticks) {
  const largest = Math.max(...ticks.map(Math.abs));
  const isPlain = largest === 0 || (largest >= 0.01 && largest < 1e5);
  const thousands = isPlain ? 0 : Math.min(Math.max(Math.floor(Math.log10(largest) / 3), -4), 8);
  const prefix = "pnµm kMGTPEZY"[thousands + 4].trim();
  return ticks.map((tick) => {
    const scaled = Number((tick / 1000 ** thousands).toPrecision(6));
    return scaled === 0 ? "0" : scaled.toLocaleString(undefined, { maximumFractionDigits: 4 }) + prefix;
  });
}

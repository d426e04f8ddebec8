// Numeric helpers.

export const RADIANS_PER_DEGREE = Math.PI / 180;

/**
 * Limits `value` to the range from `minimum` to `maximum`.
 * @param {number} value
 * @param {number} minimum
 * @param {number} maximum
 */
export const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);

/**
 * Returns the nearest point on the valence-arousal pad, whose axes run from -1 to 1.
 * @param {number} valence
 * @param {number} arousal
 */
export const clampToPad = (valence, arousal) => ({
  valence: clamp(valence, -1, 1),
  arousal: clamp(arousal, -1, 1),
});

// Input from one controller or tracked hand: pointer ray, trigger, thumbstick and buttons.

import { clamp, clampToPad } from "../math.js";

/** @import { Sprite } from "../gl/sprites.js" */
/** @import { Hit, Point, Value } from "../protocol" */
/** @import { WorldQuad, QuadPoint } from "./world-quad.js" */
/**
 * @typedef {object} InputContext
 * @property {WorldQuad} quad
 * @property {import("../session.js").Session} session
 * @property {(hit: Hit) => void} enterText
 * @property {(hit: Hit, stopSignal: AbortSignal, onStart: () => void) => void} recordSpeech
 * @property {() => void} recenter
 * @property {(text: string) => void} showNotice
 */

const BUTTON_INDEX = { hide: 3, record: 4, recenter: 5 }; // thumbstick click, A or X, B or Y
const DRAG_ACTIONS = ["slide", "pad"];
const DEAD_ZONE = 0.15; // fraction of the thumbstick's range
const HINT_DEFLECTION = 0.6; // likewise; clicking the thumbstick deflects it by less
const THUMBSTICK_SPEED = 0.9; // pad units per second
const HAPTIC_PULSES = { hover: [0.15, 10], press: [0.5, 30] }; // intensity, duration in ms
const RAY = { width: 0.005, idleLength: 0.4 }; // meters
const CURSOR_RADIUS = 0.008; // meters
const HIGHLIGHT_CORNER_RADIUS = 0.02; // meters; matches the controls that the server draws
const RAY_COLOR = [0.95, 0.81, 0.58];

/**
 * Returns whether `source` is a tracked hand. Every hand in the WebXR input profiles registry lists this
 * profile, whereas `source.hand` is null unless the user has allowed joint tracking.
 * @param {XRInputSource} source
 */
export const isTrackedHand = (source) => source.profiles.includes("generic-hand-select");

/** Translates one XRInputSource's events into panel input. */
export class InputController {
  /** @type {DOMMatrix | undefined} */
  #ray;
  /** @type {QuadPoint & { distance: number } | undefined} */
  #intersection;
  /** @type {Hit | undefined} */
  #hoveredHit;
  /**
   * The hit region that the trigger is holding.
   * @type {{ hit: Hit, panelId: string, value?: Value } | undefined}
   */
  #triggerState;
  /**
   * The pad that the thumbstick is moving.
   * @type {{ hit: Hit, panelId: string, value: Point } | undefined}
   */
  #thumbstickState;
  /** @type {AbortController | undefined} */
  #recordingController;
  /** @type {boolean[]} */
  #buttonStates = [];
  #source;
  #context;

  /**
   * @param {XRInputSource} source
   * @param {InputContext} inputContext
   */
  constructor(source, inputContext) {
    this.#source = source;
    this.#context = inputContext;
  }

  /**
   * Updates the hover state and any drag in progress.
   * @param {DOMMatrix | undefined} ray the pointer's pose in world space, or undefined if it is not tracked
   */
  updateRay(ray) {
    const { quad } = this.#context;
    this.#ray = ray;
    this.#intersection = ray && quad.intersectRay(ray);
    const hit = this.#intersection && quad.findHit(this.#intersection);
    const enteredNewHit = hit && (hit.left !== this.#hoveredHit?.left || hit.top !== this.#hoveredHit.top);
    if (enteredNewHit && !this.#triggerState) this.#playHapticPulse(HAPTIC_PULSES.hover);
    this.#hoveredHit = hit;
    if (this.#triggerState?.panelId !== quad.id) this.releaseTrigger();
    this.#updateDrag();
  }

  /**
   * Activates the hovered region. It is edge-triggered, so a held trigger never answers the next question.
   */
  pressTrigger() {
    const [hit, { quad, session, enterText }] = [this.#hoveredHit, this.#context];
    if (quad.hidden) this.#setPanelHidden(false);
    if (!hit) return;
    this.#triggerState = { hit, panelId: quad.id };
    if (hit.action === "talk") return this.#startRecording(hit);
    this.#playHapticPulse(HAPTIC_PULSES.press);
    if (hit.action === "type") enterText(hit);
    else if (hit.answer) session.submitAnswer(hit.answer);
    else if (hit.action === "press") session.sendInput(hit.widget, hit.value);
    else this.#updateDrag();
  }

  /** Ends a drag by sending its final value, or ends a recording that the trigger started. */
  releaseTrigger() {
    if (!this.#triggerState) return;
    const { hit, panelId, value } = this.#triggerState;
    this.#triggerState = undefined;
    if (value !== undefined && panelId === this.#context.quad.id)
      this.#context.session.sendInput(hit.widget, value);
    if (hit.action === "talk") this.#recordingController?.abort();
  }

  /** Ends any drag, thumbstick movement or recording, when input is lost or the XR session ends. */
  endInteractions() {
    this.releaseTrigger();
    this.#applyThumbstick(0, 0, 0);
    this.#recordingController?.abort();
  }

  /**
   * Handles button transitions and the thumbstick.
   * @param {number} deltaSeconds time since the previous frame
   */
  pollGamepad(deltaSeconds) {
    // A hand reports its menu pinch and thumb swipes at the indices of a controller's A and B buttons.
    if (isTrackedHand(this.#source)) return;
    const { axes = [], buttons = [] } = this.#source.gamepad ?? {};
    const { quad, session, recenter } = this.#context;
    const [wasPressed, isPressed] = [this.#buttonStates, buttons.map(({ pressed }) => pressed)];
    this.#buttonStates = isPressed;
    const isNewPress = (/** @type {number} */ index) => isPressed[index] && !wasPressed[index];
    if (isNewPress(BUTTON_INDEX.recenter)) recenter();
    if (session.isParticipant) return; // a study has no pad or speech, and its Stop button must stay visible
    if (isNewPress(BUTTON_INDEX.hide)) this.#setPanelHidden(!quad.hidden);
    if (isNewPress(BUTTON_INDEX.record)) this.#recordIntoPanel();
    if (wasPressed[BUTTON_INDEX.record] && !isPressed[BUTTON_INDEX.record])
      this.#recordingController?.abort();
    this.#applyThumbstick(axes[2] ?? 0, -(axes[3] ?? 0), deltaSeconds);
  }

  /**
   * Returns the sprites of the highlight, the ray and the cursor.
   * @returns {Sprite[]}
   */
  getSprites() {
    const { quad } = this.#context;
    const [highlightedHit, point] = [this.#triggerState?.hit ?? this.#hoveredHit, this.#intersection];
    const isOnQuad = point && Math.max(Math.abs(point.x - 0.5), Math.abs(point.y - 0.5)) <= 0.5;
    /** @type {Sprite[]} */
    const sprites = [];
    if (highlightedHit && !DRAG_ACTIONS.includes(highlightedHit.action)) {
      sprites.push({
        pose: quad.getHitPose(highlightedHit),
        color: [1, 1, 1, this.#triggerState ? 0.3 : 0.15],
        radius: HIGHLIGHT_CORNER_RADIUS,
      });
    }
    for (const roll of [0, 90]) {
      // Two perpendicular strips look like a beam from any direction.
      const pose = this.#ray
        ?.rotate(0, 0, roll)
        .rotate(-90, 0, 0)
        .translate(-RAY.width / 2, 0);
      const length = isOnQuad ? point.distance : RAY.idleLength;
      if (pose)
        sprites.push({ pose: pose.scale(RAY.width, length), color: [...RAY_COLOR, isOnQuad ? 0.5 : 0.25] });
    }
    if (isOnQuad) sprites.push({ pose: quad.getCursorPose(point, CURSOR_RADIUS), radius: CURSOR_RADIUS });
    return sprites;
  }

  /** @param {boolean} isHidden */
  #setPanelHidden(isHidden) {
    this.#context.quad.hidden = isHidden;
    this.#context.showNotice(isHidden ? "The panel is hidden. Press the trigger to show it." : "");
  }

  /** Starts a recording for the panel's mood field, else its first field, or says why it cannot. */
  #recordIntoPanel() {
    const { quad, showNotice } = this.#context;
    const speechHits = quad.hits.filter(({ action }) => action === "talk");
    const hit = speechHits.find(({ widget }) => widget === "mood") ?? speechHits[0];
    if (hit) this.#startRecording(hit);
    else if (quad.hits.some(({ action }) => action === "type")) showNotice("Speech is off on this server.");
    else showNotice("Hold A or X on the Feel or Scene tab to speak.");
  }

  /**
   * Returns the point from which the thumbstick moves on: the last unacknowledged input of the pad, else the
   * value in the latest panel. The hit region's value is older while that panel's image is being decoded.
   * @param {Hit} hit
   */
  #getPadValue({ widget, value }) {
    const { actionQueue, panel } = this.#context.session;
    const pendingInput = actionQueue.pending.findLast((message) => message.widget === widget);
    const pad = panel.widgets.filter((candidate) => candidate.type === "pad").find(({ id }) => id === widget);
    return /** @type {Point} */ (pendingInput?.value ?? pad?.value ?? value);
  }

  #updateDrag() {
    const [triggerState, point] = [this.#triggerState, this.#intersection];
    if (!triggerState || !point || !DRAG_ACTIONS.includes(triggerState.hit.action)) return;
    const { action, widget, left, top, width, height, low, high } = triggerState.hit;
    const [x, y] = [clamp((point.x - left) / width, 0, 1), clamp((point.y - top) / height, 0, 1)];
    const value = action === "pad" ? clampToPad(2 * x - 1, 1 - 2 * y) : low + x * (high - low);
    if (JSON.stringify(value) !== JSON.stringify(triggerState.value))
      this.#context.session.sendInput(widget, value, true);
    triggerState.value = value;
  }

  /**
   * @param {number} right
   * @param {number} up
   * @param {number} deltaSeconds
   */
  #applyThumbstick(right, up, deltaSeconds) {
    const { quad, session, showNotice } = this.#context;
    if (this.#thumbstickState?.panelId !== quad.id) this.#thumbstickState = undefined;
    const hit = this.#thumbstickState?.hit ?? quad.hits.find(({ action }) => action === "pad");
    const deflection = Math.hypot(right, up);
    if (!hit) {
      if (deflection > HINT_DEFLECTION) showNotice("The thumbstick moves the mood on the Feel tab.");
    } else if (deflection > DEAD_ZONE) {
      const { valence, arousal } = this.#thumbstickState?.value ?? this.#getPadValue(hit);
      const step = THUMBSTICK_SPEED * deltaSeconds;
      this.#thumbstickState = {
        hit,
        panelId: quad.id,
        value: clampToPad(valence + step * right, arousal + step * up),
      };
      session.sendInput(hit.widget, this.#thumbstickState.value, true);
    } else if (this.#thumbstickState) {
      session.sendInput(hit.widget, this.#thumbstickState.value);
      this.#thumbstickState = undefined;
      this.#playHapticPulse(HAPTIC_PULSES.hover);
    }
  }

  /**
   * Starts a recording. A haptic pulse tells the user when to speak.
   * @param {Hit} hit
   */
  #startRecording(hit) {
    this.#recordingController?.abort();
    this.#recordingController = new AbortController();
    this.#context.recordSpeech(hit, this.#recordingController.signal, () =>
      this.#playHapticPulse(HAPTIC_PULSES.press),
    );
  }

  /** @param {number[]} pulse */
  #playHapticPulse([intensity, durationMs]) {
    this.#source.gamepad?.hapticActuators?.[0]?.pulse(intensity, durationMs);
  }
}

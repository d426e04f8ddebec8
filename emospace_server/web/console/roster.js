// The participant roster, shown one track at a time.

import { getElement, createKeyedList, createElement, setText } from "../desktop/dom.js";
import { bindEnrollmentForm } from "./enrollment.js";

/** @import { Overview, Person } from "../protocol" */

/** @type {Record<string, string>} */
const TRACK_LABELS = { vr: "Study", ranking: "Ranking" };

/**
 * Shows a participant's status in `chip`.
 * @param {HTMLElement} chip
 * @param {Person} participant
 */
export function updateStatusChip(chip, { status, erased }) {
  setText(chip, erased ? "erased" : status);
  chip.dataset.status = status;
}

/**
 * Creates the roster view and binds the enrollment form.
 * @param {(participantId: string) => void} onSelect
 * @returns {(overview: Overview) => void} updates the view
 */
export function createRosterView(onSelect) {
  /** @type {Overview} */
  let latestOverview;
  let [track, selectedId] = ["", ""];

  const updateTrackList = createKeyedList(
    getElement("tracks"),
    (/** @type {Overview["tracks"][0]} */ { id }) => id,
    ({ id, planned }) => {
      const countLabel = createElement("small");
      const element = createElement("button", {}, TRACK_LABELS[id], countLabel);
      element.onclick = () => {
        track = id;
        updateRoster(latestOverview);
      };
      const isCompleted = (/** @type {Person} */ participant) =>
        participant.track === id && participant.status === "done" && !participant.pilot;
      const update = () => {
        setText(countLabel, `${latestOverview.people.filter(isCompleted).length} of ${planned} done`);
        element.ariaPressed = String(id === track);
      };
      return { element, update };
    },
  );

  const updateParticipantList = createKeyedList(
    getElement("participants"),
    (/** @type {Person} */ { id }) => id,
    ({ id }) => {
      const [noteLabel, chip] = [createElement("small"), createElement("span", { className: "chip" })];
      const element = createElement(
        "button",
        { onclick: () => onSelect(id) },
        createElement("b", {}, id),
        noteLabel,
        chip,
      );
      const update = (/** @type {Person} */ participant) => {
        // A finished session has no card, so the alert of a Stop that arrived late is shown here.
        const notes = [participant.pilot && "pilot", participant.status === "done" && participant.alert];
        setText(noteLabel, notes.filter(Boolean).join(" · "));
        updateStatusChip(chip, participant);
        element.ariaCurrent = String(id === latestOverview.focus);
      };
      return { element, update };
    },
  );

  /** @param {Overview} overview */
  function updateRoster(overview) {
    latestOverview = overview;
    const newlySelected = overview.people.find(({ id }) => id === overview.focus && id !== selectedId);
    [track, selectedId] = [newlySelected?.track ?? (track || overview.tracks[0].id), overview.focus ?? ""];
    updateTrackList(overview.tracks);
    updateParticipantList(overview.people.filter((participant) => participant.track === track));
  }

  bindEnrollmentForm(() => track);
  return updateRoster;
}

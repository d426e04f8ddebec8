"""A simulated author with a real gallery and a renderer that finishes immediately."""

import tempfile
import weakref
from pathlib import Path

from PIL import Image

from emospace_server import protocol as p
from emospace_server.authoring import gallery_actions, reducer, screens
from emospace_server.authoring.gallery import Gallery
from emospace_server.authoring.state import AuthoringState
from emospace_server.core.renderer import Frame
from emospace_server.storage.authoring_store import AuthoringStore
from tests.fakes import compute_mood_color, create_refinement_trace, summarize_atmosphere, summarize_mood


def create_temporary_gallery():
    directory = tempfile.TemporaryDirectory()
    gallery = Gallery(store := AuthoringStore(Path(directory.name)))
    store._db.execute("PRAGMA synchronous = OFF")
    weakref.finalize(gallery, lambda: (store.close(), directory.cleanup()))
    return gallery


def create_frame(recipe, trace=None, atmosphere=None):
    image = Image.new("RGB", (8, 2), compute_mood_color(recipe.mood, recipe.intensity))
    return Frame(
        image,
        1,
        1,
        summarize_mood(recipe.mood),
        notes=atmosphere.notes if atmosphere else (),
        trace=trace,
        atmosphere=atmosphere,
    )


class SimulatedAuthor:
    """Drives the reducer directly. Its action methods return `self`, so they can be chained."""

    def __init__(self, medium="desktop", generates_scenes=False, gallery=None, renders_atmosphere=False):
        self.medium, self.gallery = medium, gallery or create_temporary_gallery()
        model = "fake-backbone" if generates_scenes else "atmosphere-fake" if renders_atmosphere else "fake"
        self.state = reducer.resume_session(
            AuthoringState(model=model, invents=generates_scenes, renders_atmosphere=renders_atmosphere)
        )
        self.finish_render()

    def finish_render(self):
        if (request := self.state.request) and request.tier == "final":
            recipe = request.recipe
            if recipe.image:  # a take needs its photo's file
                self.gallery.store.pictures.write_files({recipe.image: b"a photo"})
            frame = create_frame(
                recipe,
                create_refinement_trace(recipe) if self.state.invents and recipe.prompt is None else None,
                summarize_atmosphere(recipe) if self.state.renders_atmosphere else None,
            )
            take = self.gallery.add_take(request.job, frame.complete_recipe(recipe, self.state.model), frame)
            self.state = reducer.append_take(self.state, take)
        return self

    def apply_action(self, action, report_shown=True):
        self.state = gallery_actions.apply_action(self.state, action, self.gallery, self.medium)
        self.finish_render()
        if report_shown:
            self.state = reducer.apply_action(self.state, p.Shown(picture=self.picture))
        return self

    def send_input(self, widget, value, live=False, report_shown=True):
        return self.apply_action(
            p.Input(panel=self.state.panel_id, widget=widget, value=value, live=live), report_shown
        )

    def press_button(self, button):
        return self.send_input("actions", button)

    @property
    def panel(self):
        takes = gallery_actions.load_gallery_view(self.state, self.gallery, self.medium)
        return screens.build_panel(self.state, self.medium, takes, speech=True)

    def find_widget(self, widget_id):
        return next((widget for widget in self.panel.widgets if widget.id == widget_id), None)

    @property
    def mood(self):
        return self.state.recipe.mood

    @property
    def picture(self):
        return self.state.displayed_take.picture

    @property
    def listed_labels(self):
        """The thumbnail labels on the open gallery page."""
        return [option.label for option in getattr(self.find_widget("takes"), "options", ())]

    @property
    def offer(self):
        return self.find_widget("actions").options[-1].answer

"""Train a persona extractor and recogniser on labelled clips."""

from collections.abc import Sequence

from mpxjax._errors import InputError
from mpxjax.cli import capture_flags, persona_flags, progress
from mpxjax.cli.console import log, one_line
from mpxjax.cli.flags import Flags, flag
from mpxjax.io.files import user_path
from mpxjax.jobs.inputs import Entry
from mpxjax.persona import selection
from mpxjax.persona.examples import Example, usual_steps
from mpxjax.persona.selection import content_of, persona_of
from mpxjax.persona.versions import source_frames
from mpxjax.runtime.devices import start_runner

FLAGS = [
    *capture_flags.FLAGS,
    persona_flags.PERSONA,
    flag("hold_out", list, None, "Contents to keep out of training. Default: the test split."),
    flag("cohesion", float, 1.0, "The cohesion loss's weight."),
    flag("steps", int, None, "Of 32 pairs. Default: 300, or more for many clips.", lower_bound=1),
    flag("seed", int, 0, "Of the weights and crops.", lower_bound=0, upper_bound=2**31 - 1),
    flag("out", str, "persona.npz", "The checkpoint to write."),
]


def run(values: Flags) -> int:
    persona_flags.check_labels(values.persona)
    persona_flags.check_cohesion(values.cohesion)
    start_runner()
    from mpxjax.persona.checkpoint import Checkpoint, check_out
    from mpxjax.persona.training import train

    out = check_out(user_path(values.out), bool(values["out"].present))
    clips = capture_flags.Clips(values)
    chosen = _for_training(clips.entries, values.persona, persona_flags.held_contents(values))
    captures = clips.read(list(chosen.values()), source_frames)
    examples = [
        Example(c.kept, persona_of(c.labels, values.persona), content_of(c.labels))
        for c in captures
    ]
    seen = [chosen[each.name].origin.digest() for each in captures]
    seen += [take for each in captures for take in selection.takes_of(each.name, each.labels)]
    steps = values.steps or usual_steps(len(examples))
    with progress.bar(steps, "steps") as bar:
        trained = train(examples, steps, values.cohesion, values.seed, bar.update)
    Checkpoint(trained, values.persona, seen, clips.reading.model.identity).save(out)
    names = one_line(", ".join(trained.personas))
    print(f"Trained on {len(examples)} clips of {len(trained.personas)} personas: {names}.")
    print(f"\nWrote {out}")
    return int(bool(clips.refusals))


def _for_training(
    entries: Sequence[Entry], persona_labels: Sequence[str], held_contents: Sequence[str]
) -> dict[str, Entry]:
    personas = {each.name: persona_of(each.labels, persona_labels) for each in entries}
    named = [each for each in entries if personas[each.name]]
    if not named:
        raise InputError(f"no clip has a {' or '.join(persona_labels)}. Name them in --labels.")
    labels = {each.name: each.labels for each in named}
    is_held = selection.held_out(labels, persona_labels, held_contents)
    chosen = {each.name: each for each, held in zip(named, is_held, strict=True) if not held}
    log.info(
        "%d clips are for training, %d are held out, and %d have no persona.",
        *(len(chosen), sum(is_held), len(entries) - len(named)),
    )
    if lost := sorted({personas[name] for name in labels} - {personas[name] for name in chosen}):
        log.warning("Not learnt, since all their clips are held out: %s.", ", ".join(lost))
    return chosen

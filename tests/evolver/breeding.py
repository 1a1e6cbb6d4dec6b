"""Genomes, breeders and trainers over three generated columns."""

from random import Random

import numpy as np

from livegraft.evolver.funge import Genome
from livegraft.evolver.profile import Profile
from livegraft.evolver.request import Methods, RoundRequest
from livegraft.evolver.residual import Residual
from livegraft.evolver.splicing import written
from livegraft.evolver.training import Trainer
from livegraft.evolver.trial import Trial
from livegraft.evolver.variation import Breeder
from livegraft.evolver.vocabulary import FeatureVocabulary, LawVocabulary
from livegraft.evolver.window import Replay
from tests.builder.running import window_of


def lawful_window(law, rows=500, noise=0.01):
    """Its labels have a mean of 0 and a spread of 1."""
    random = np.random.default_rng(0)
    values = random.uniform(1, 3, (3, rows))
    truths = law(*values)
    return window_of(values.T, (truths - truths.mean()) / truths.std() + noise * random.normal(size=rows))


def new_trainer(law, probes=()):
    """Its goal is the label itself."""
    replay = Replay(lawful_window(law))
    goal = Residual(Trial(replay, [])).goal
    mix = np.sign(goal.mix)
    pull = mix[0] * (replay.truths - replay.truths[mix[0] > 0].mean()).astype(np.float32)
    return Trainer(replay, goal._replace(mix=mix, pull=pull), probes)


def new_breeder(replay=None, is_for_laws=True, **methods):
    random, replay = Random(0), replay or Replay(lawful_window(lambda a, b, c: a + b))
    profile = Profile(Trial(replay, []), RoundRequest((), has_calendar=True))
    live = ['x["0"] ema[0.5]']
    vocabulary = LawVocabulary(profile, random) if is_for_laws else FeatureVocabulary(profile, live, random)
    return Breeder(vocabulary, random, Methods(**methods))


def genome_for(spec, host=None):
    return written(spec, host or Genome.blank())


def scored(trainer, genome, steps=0):
    return trainer.train(genome, trainer.spelled(genome), steps, lambda size: -np.inf).write_back()

import logging

import psutil

from livegraft.builder.code_cache import logger
from livegraft.service.cli.compiling import search_compiled_aside
from livegraft.service.cli.terminal import progress


def test_a_first_run_says_so_once_and_has_a_second_process_only_while_it_lasts(capsys):
    def children():
        return set(psutil.Process().children())

    before = children()
    with progress("Backtesting"), search_compiled_aside():
        assert (children(), capsys.readouterr().err) == (before, "")
        logger.info("Compiling one")
        logger.info("Compiling another")
        assert len(children() - before) == 1
        assert capsys.readouterr().err.count("First run") == 1
    assert children() == before and logger.level == logging.NOTSET

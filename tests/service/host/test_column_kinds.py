import math

import pytest

from livegraft.intake.inputs import mistaken_categories
from livegraft.intake.settings import Settings
from tests.service.host.driving import learn, predict, until

pytestmark = pytest.mark.anyio

READINGS = [round(math.sin(n * n), 4) for n in range(1, 200)]


async def taught(host, name, first, later, **settings):
    hosted, _ = await host.create(name, Settings(target="y", ordered=False, **settings))
    await learn(hosted, [{"x": first, "y": 0.5}])
    await learn(hosted, [{"x": x, "y": 3 * x if isinstance(x, float) else 2} for x in later])
    return hosted


async def test_a_column_that_began_with_a_word_becomes_numbers_as_if_the_word_had_been_missing(host):
    hosted, twin = await taught(host, "m", "calibrating", READINGS), await taught(host, "twin", None, READINGS)

    async def is_number():
        return not hosted.schema.columns[0].is_category

    await until(is_number, 60)
    answer = (await predict(hosted, [{"x": 0.25}]))[1]
    assert answer[0][0] == pytest.approx(0.75, abs=0.05)
    assert answer[0][0] == pytest.approx((await predict(twin, [{"x": 0.25}]))[1][0][0])


@pytest.mark.parametrize(
    ("later", "columns"),
    [(range(1000, 1100), {}), (READINGS[:10], {}), ([*READINGS, "red"], {}), (READINGS, {"x": "category"})],
)
async def test_ids_few_numbers_later_words_and_stated_categories_stay_categories(host, later, columns):
    hosted = await taught(host, "m", "guest", later, columns=columns)
    assert hosted.schema.columns[0].is_category
    assert not mistaken_categories(hosted.settings, hosted.schema)

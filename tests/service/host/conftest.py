import pytest

from livegraft.service.host.host import Host


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
async def open_host(tmp_path):
    """Starts hosts in this process, by default all on one folder. Those still open are closed afterwards."""
    opened = []

    async def start(folder=tmp_path / "data", **options):
        opened.append(Host(folder, **{"evolvers": 0} | options))
        await opened[-1].start()
        return opened[-1]

    yield start
    for host in opened:
        if not host._store._lock.closed:
            await host.close()


@pytest.fixture
async def host(open_host):
    return await open_host()

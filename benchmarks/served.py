"""A real `fabctl serve` on loopback, and two drills for it. The tests run small ones."""

import os
import random
import re
import secrets
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psycopg
from sqlalchemy import URL, make_url

import fabric
from benchmarks.measure import require
from fabric.deploy import journal
from fabric.store import database, tokens

# What `scripts/postgres.sh start` prints.
POSTGRES = "TEST_POSTGRES_URL"
_MAIN = "from fabric.cli.main import main; main()"
_OPEN = ("queued", "running")


@contextmanager
def new_postgres(server):
    """Give the URL of an empty database, which is dropped afterwards."""
    name = f"fabctl_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            url: URL = make_url(server).set(database=name)
            yield url.render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Server:
    """The server as a process of its own, with this process's environment and an admin's token."""

    def __init__(self, root, *options, verify=True):
        self.root, self._options, self._verify = root, [str(option) for option in options], verify
        self.secret = tokens.create(database.open_store(root), "admin", "benchmark")[1]
        self.log = root.parent / "server.log"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        words = [sys.executable, "-c", _MAIN, "-i", self.root, "serve", "--port", "0", *self._options]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(words, stderr=log, env=os.environ)
        while not (said := re.search(r" at (http\S+)\n", self.log.read_text())):
            require(self.process.poll() is None, f"the server did not start:\n{self.log.read_text()}")
            time.sleep(0.05)
        self.url, headers = said[1], {"Authorization": f"Bearer {self.secret}"}
        # With no kept connection, none is closed by the server just as it is used again.
        limits = httpx.Limits(max_keepalive_connections=0)
        self.client = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers=headers,
            timeout=600,
            verify=self._verify,
            limits=limits,
            trust_env=False,
        )

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.close()

    def get(self, path, **params):
        return self.client.get(path, params=params or None).raise_for_status().json()

    def wait_for(self, job, states=_OPEN, pause=0.05):
        """Return the job once it is in none of the states."""
        while (job := self.get(f"/jobs/{job['id']}"))["state"] in states:
            time.sleep(pause)
        return job

    def git(self, *words):
        return subprocess.run(["git", *words], cwd=self.root, capture_output=True, text=True).stdout

    def require_settled(self, tenants):
        """The files, git, the lock, the journal and the devices all have just these tenants."""
        design = fabric.load(self.root)
        require(design.tenants.keys() == design.stored.owners - {""} == tenants, f"not {tenants}: {[*design.tenants]}")
        require(not journal.unfinished(self.root), "a push is half done")
        status = self.git("status", "--porcelain")
        require(not status, f"the work tree differs from its commit:\n{status}{self.get('/jobs', limit=1)}")
        report = fabric.verify(design)
        require(not report.findings, f"the devices differ: {[finding.message for finding in report.findings]}")


def small_fabric(folder, hosts):
    """Two leaves on twins. The tenant `resident` is pushed, and gpu1 to gpuN are free."""
    rows = ["host,nic,role,device,port"]
    rows += (f"spine1,Ethernet{leaf},uplink,leaf{leaf},Ethernet99" for leaf in (1, 2))
    for host in range(hosts + 1):
        rows += (f"gpu{host},eth{leaf},front,leaf{leaf},Ethernet{host + 1}" for leaf in (1, 2))
    devices = ["  spine1: {role: spine, asn: 65000, router_id: 10.0.0.1}"]
    devices += (f"  leaf{leaf}: {{asn: 6510{leaf}, router_id: 10.1.0.{leaf}}}" for leaf in (1, 2))
    (folder / "tenants").mkdir(parents=True)
    (folder / "fabric.yaml").write_text("\n".join(["platform: eos", "driver: twin", "devices:", *devices, ""]))
    (folder / "cabling.csv").write_text("\n".join([*rows, ""]))
    (folder / "tenants/resident.yaml").write_text("hosts: gpu0\n")
    require(fabric.push(fabric.plan(fabric.load(folder))).ok, "the first push failed")
    return folder


def crowd(server, clients, pause):
    """Each client fights for a free host and creates a tenant, and every other one deletes it again.

    Each request is sent twice, as after a lost reply. Returns how many jobs there were, and how many lost a fight.
    """
    together, jobs, lost, ids = threading.Barrier(clients), [], [], []

    def send(method, name, **more):
        headers = {"Idempotency-Key": secrets.token_hex(8)}
        reply, again = (server.client.request(method, f"/tenants/{name}", headers=headers, **more) for _ in range(2))
        require({reply.status_code, again.status_code} <= {202, 422}, f"{method} {name}: {reply.text} {again.text}")
        require(reply.status_code == 422 or reply.json()["id"] == again.json()["id"], "one request made two jobs")
        return again.status_code == 202 and (jobs.append(server.wait_for(again.json(), pause=pause)) or True)

    def client(number):
        dice, name = random.Random(number), f"t{number}"
        together.wait()
        # All want the same host first.
        host = "gpu1"
        while not send("PUT", name, json={"hosts": host}):
            lost.append(name)
            host = dice.choice(server.get("/hosts", state="free", limit=1000)["items"])["name"]
        allocated = server.get(f"/tenants/{name}")["allocated"]
        for part in (allocated, *allocated["networks"].values()):
            ids.extend((key, part[key]) for key in ("vni", "route_target", "rd", "ipv4", "ipv6") if part.get(key))
        ids.extend(allocated["networks"]["front"]["vlans"].items())
        if number % 2:
            require(send("DELETE", name), f"{name} was not deleted")

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    states = Counter(job["state"] for job in server.get("/jobs", limit=1000)["items"])
    require(states == {"done": clients + clients // 2} == {"done": len(jobs)}, f"jobs were lost or failed: {states}")
    # A deleted tenant's IDs rest, so none comes twice even over time.
    require(len(set(ids)) == len(ids) > clients, f"an ID was given twice: {Counter(ids).most_common(1)}")
    for commit in server.git("rev-list", "HEAD").split():
        hosts = server.git("grep", "-h", "^hosts:", commit, "--", "tenants").splitlines()
        require(len(set(hosts)) == len(hosts) > 0, f"two tenants have one host in {commit}")
    server.require_settled({"resident", *(f"t{number}" for number in range(0, clients, 2))})
    return len(jobs), len(lost)


def kills(server, rounds, seed):
    """Kill the server at a random time of a job that adds or removes a tenant, and start it again.

    Returns how often it was killed at each point, and how often each job's state came of it.
    """
    dice, tenants, points, states = random.Random(seed), {"resident"}, Counter(), Counter()
    seconds = None
    for number in range(rounds + 1):
        leaving = min(tenants - {"resident"}, default=None) if number % 2 else None
        name, last = leaving or f"t{number}", journal.new(server.root).number - 1
        body = None if leaving else {"hosts": f"gpu{number + 1}"}
        if not number:
            server.wait_for(server.client.post("/checks").json())
        job = server.client.request("DELETE" if leaving else "PUT", f"/tenants/{name}", json=body).json()
        job = server.wait_for(job, ["queued"], pause=0.01)
        began = time.perf_counter()
        if seconds:
            time.sleep(dice.uniform(0, seconds))
            server.kill()
            begun = journal.history(server.root, after=last)
            point = begun[0].records[-1].event if begun else "plan"
            points[point] += 1
            # This keeps most kills inside the push, however fast the machine is.
            seconds *= {"end": 0.6, "plan": 1.3}.get(point, 1.1)
            server.start()
        job = server.wait_for(job)
        if seconds:
            states[job["state"]] += 1
        # The first job is not killed, and shows how long one takes.
        seconds = seconds or time.perf_counter() - began
        if job["state"] == "done":
            tenants ^= {name}
        server.require_settled(tenants)
    return points, states

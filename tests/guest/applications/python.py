"""Python with subprocesses, threads, worker processes and asyncio."""

import asyncio
import hashlib
import mmap
import multiprocessing
import os
import pty
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor


def subprocesses():
    numbers = "".join(f"{number}\n" for number in range(30000))
    done = subprocess.run(["sort", "-rn"], input=numbers, capture_output=True, text=True, check=True)
    print("sorted:", done.stdout.split()[:3], len(done.stdout) == len(numbers))
    code = "import os, sys; print(os.getuid(), os.getsid(0) == os.getpid(), flush=True); sys.exit(3)"
    print("child:", subprocess.call([sys.executable, "-Sc", code], user="nobody", start_new_session=True))
    with subprocess.Popen(["sleep", "1000"]) as sleeper:
        try:
            sleeper.wait(0.1)
        except subprocess.TimeoutExpired:
            sleeper.terminate()
    print("terminated:", sleeper.returncode)
    try:
        subprocess.call(["/missing"])
    except OSError as error:
        print("missing:", error.strerror)
    master, slave = pty.openpty()
    subprocess.run(["sh", "-c", "test -t 1 && printf terminal"], stdout=slave, check=True)
    print("pty:", os.read(master, 100))


def threads():
    total, lock, work = 0, threading.Lock(), queue.Queue(4)

    def consume():
        nonlocal total
        while (number := work.get()) is not None:
            with lock:
                total += number

    consumers = [threading.Thread(target=consume) for _ in range(4)]
    for consumer in consumers:
        consumer.start()
    for number in [*range(500), *[None] * len(consumers)]:
        work.put(number)
    for consumer in consumers:
        consumer.join()
    print("threads:", total)
    with ThreadPoolExecutor(4) as pool:
        print("hashes:", *pool.map(lambda byte: hashlib.md5(bytes([byte]) * 500000).hexdigest()[:8], range(4)))


def workers():
    with multiprocessing.Pool(2) as pool:
        print("pool:", sum(pool.map(abs, range(-100, 0))))
    with tempfile.TemporaryFile() as file:
        file.truncate(4096)
        shared = mmap.mmap(file.fileno(), 0)
        writer = multiprocessing.Process(target=shared.write, args=[b"from a child"])
        writer.start()
        writer.join()
        print("mapped:", file.read(12))
        left, right = socket.socketpair()
        socket.send_fds(left, [b"x"], [file.fileno()])
        print("passed:", os.pread(socket.recv_fds(right, 1, 1)[1][0], 5, 7))


async def events():
    async def shout(reader, writer):
        writer.write((await reader.read()).upper())
        await writer.drain()
        writer.close()

    async def ask(connection, size):
        reader, writer = await connection
        writer.write(b"a" * size)
        writer.write_eof()
        answer = await reader.read()
        writer.close()
        return answer.count(b"A")

    async with await asyncio.start_server(shout, "localhost", 7000), await asyncio.start_unix_server(shout, "socket"):
        clients = [ask(asyncio.open_connection("localhost", 7000), 30000 * index) for index in range(10)]
        print("echoed:", sum(await asyncio.gather(*clients)), await ask(asyncio.open_unix_connection("socket"), 5))
    try:
        await asyncio.open_connection("127.0.0.1", 7000)
    except ConnectionRefusedError:
        print("closed port: refused")

    signalled = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, signalled.set)
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_shell("kill -USR1 $PPID; tr a-z A-Z", stdin=pipe, stdout=pipe)
    print("async child:", (await child.communicate(b"quiet"))[0], await signalled.wait())
    try:
        await asyncio.wait_for(asyncio.Event().wait(), 0.05)
    except TimeoutError:
        print("wait: timed out")


sys.stdout.reconfigure(line_buffering=True)
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    subprocesses()
    threads()
    workers()
    asyncio.run(events())

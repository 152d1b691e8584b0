//! Pipes and FIFOs.

use super::*;
use linux_raw_sys::ioctl::FIONREAD;

const IN: u32 = POLLIN | POLLRDNORM;
const OUT: u32 = POLLOUT | POLLWRNORM;

fn pipe() -> (User, Handle, Handle) {
    let root = boot();
    let [reader, writer] = root.fs.pipe(CredentialId::ROOT).unwrap();
    assert_eq!((reader.readiness, writer.readiness), (reader.handle.0, writer.handle.0));
    (root, reader.handle, writer.handle)
}

fn events(user: User, end: Handle) -> u32 {
    user.fs.readiness.events(end.0)
}

fn fifo() -> User {
    let root = boot();
    root.fs.make_node(root.origin, b"fifo", S_IFIFO | 0o600, 0).unwrap();
    root
}

#[test]
fn bytes_stay_in_order_as_the_buffer_wraps_and_grows() {
    let (root, reader, writer) = pipe();
    let stream: Vec<u8> = (0..400_000u32).map(|number| (number % 251) as u8).collect();
    let (mut sent, mut received) = (0, Vec::new());
    for size in (1..).map(|round: usize| round * round % 5003) {
        sent += root.write(writer, &stream[sent..stream.len().min(sent + size)]).unwrap_or(0);
        received.extend(root.read(reader, size * 2 / 3 + 1).unwrap_or_default());
        if received.len() == stream.len() {
            break;
        }
    }
    assert!(received == stream);
}

#[test]
fn a_small_write_goes_in_whole_or_not_at_all() {
    let (root, reader, writer) = pipe();
    assert_eq!(root.write(writer, &[0; 70_000]), Ok(65_536));
    root.read(reader, 100).unwrap();
    assert_eq!([101, 5000].map(|size| root.write(writer, &vec![0; size])), [Err(EAGAIN); 2]);
    assert_eq!((root.write(writer, &[0; 100]), events(root, writer)), (Ok(100), 0));
    root.read(reader, 4096).unwrap();
    assert_eq!((events(root, writer), root.write(writer, &[0; 5000])), (OUT, Ok(4096)));
}

#[test]
fn a_reader_drains_the_pipe_and_then_sees_the_end() {
    let (root, reader, writer) = pipe();
    assert_eq!((events(root, reader), root.read(reader, 1)), (0, Err(EAGAIN)));
    root.write(writer, b"ab").unwrap();
    let mut unread = [0; 4];
    root.fs.control(root.transfer(reader), FIONREAD, 0, [].as_slice().into(), unread.as_mut_slice().into()).unwrap();
    assert_eq!((events(root, reader), u32::from_ne_bytes(unread)), (IN, 2));
    assert_eq!(root.fs.read_small(root.transfer(reader), 0, &mut unread), Err(ESPIPE));
    root.close(writer);
    assert_eq!((events(root, reader), root.read(reader, 9).unwrap()), (IN | POLLHUP, b"ab".into()));
    assert_eq!((events(root, reader), root.read(reader, 9).unwrap()), (POLLHUP, Vec::new()));
    assert!(root.at(reader).path().unwrap().starts_with("pipe:["));
}

#[test]
fn writing_without_a_reader_is_a_broken_pipe() {
    let (root, reader, writer) = pipe();
    root.close(reader);
    assert_eq!((events(root, writer), root.write(writer, b"x")), (OUT | POLLERR, Err(EPIPE)));
}

#[test]
fn the_capacity_is_a_power_of_two_that_holds_what_is_unread() {
    let (root, _, writer) = pipe();
    let resize = |user, bytes| root.fs.pipe_capacity(writer, CredentialId(user), bytes);
    assert_eq!([resize(5, 0), resize(5, 5000), resize(5, 2 << 20)], [Ok(65_536), Ok(8192), Err(EPERM)]);
    assert_eq!((root.write(writer, &[0; 9000]), resize(0, 1)), (Ok(8192), Err(EBUSY)));
    assert_eq!((resize(0, 2 << 20), events(root, writer)), (Ok(2 << 20), OUT));
}

#[test]
fn a_fifo_hangs_up_only_after_it_had_a_writer_and_forgets_when_closed() {
    let root = fifo();
    assert_eq!(root.open("fifo", O_WRONLY | O_NONBLOCK), Err(ENXIO));
    let reader = root.open("fifo", O_RDONLY | O_NONBLOCK).unwrap();
    assert_eq!((events(root, reader), root.read(reader, 1)), (0, Ok(Vec::new())));
    root.put("fifo", "unread");
    assert_eq!(events(root, reader), IN | POLLHUP);
    root.close(reader);
    let both = root.open("fifo", O_RDWR).unwrap();
    assert_eq!((events(root, both), root.read(both, 1)), (OUT, Err(EAGAIN)));
}

#[test]
fn opening_a_fifo_waits_for_a_partner_even_one_that_leaves_at_once() {
    let root = fifo();
    let reader = std::thread::spawn(move || root.open("fifo", O_RDONLY).unwrap());
    root.put("fifo", "hello");
    assert_eq!(root.read(reader.join().unwrap(), 9).unwrap(), b"hello");
}

#[test]
fn bytes_that_are_peeked_at_are_no_one_elses_until_they_are_discarded() {
    let (root, reader, writer) = pipe();
    let read = |flags, length| {
        root.fs.read(
            Transfer { flags, ..root.transfer(reader) },
            CURRENT_POSITION,
            vec![0; length].as_mut_slice().into(),
        )
    };
    root.write(writer, b"abc").unwrap();
    assert_eq!([read(PEEK, 9), read(PEEK, 9), read(0, 9), read(DISCARD, 1)], [Ok(3), Err(EAGAIN), Err(EAGAIN), Ok(1)]);
    assert_eq!(root.read(reader, 9).unwrap(), b"bc");
}

#[test]
fn a_read_runs_through_plain_bytes_to_the_end_of_a_packet() {
    let (root, reader, writer) = pipe();
    for (flags, bytes) in [(0, b"ab"), (O_DIRECT, b"cd"), (0, b"ef"), (O_DIRECT, b"gh"), (0, b"ij")] {
        root.fs.write_small(Transfer { flags, ..root.transfer(writer) }, CURRENT_POSITION, bytes).unwrap();
    }
    assert_eq!([1, 9, 3, 9].map(|length| root.read(reader, length).unwrap()), [&b"a"[..], b"bcd", b"efg", b"ij"]);
    assert_eq!(root.write(writer, &[0; 1 << 17]), Ok(1 << 16));
}

//! The service on the host, called as `fs` and the shim call it.

use super::*;
use tessera_api::errno::EAGAIN;
use tessera_api::{Device, Transfer};
use tessera_sdk::testing;

#[test]
fn a_note_is_kept_until_it_is_removed_and_each_change_is_reported() -> Result<()> {
    let (notes, viewer, reader) = (testing::start::<Notes>(Needs {})?, Viewer::default(), Transfer::default());
    let mut room = [0; 8];
    Device::open(notes, reader, 0)?;
    assert_eq!(Device::read(notes, reader, room.as_mut_slice().into()), Err(EAGAIN));

    let create = || notes.create_entry(viewer, NodeId::ROOT, b"list", GeneratedNode::file(0, 0o600));
    let note = NodeId::from(create()?.id);
    let write = |offset, text: &[u8]| Generated::write(notes, viewer, note, offset, text.into());
    assert_eq!([write(0, b"tea"), write(END_OF_FILE, b", jam"), write(4096, b"!")], [Ok(3), Ok(5), Err(EFBIG)]);
    assert_eq!((notes.contents(viewer, note, room.as_mut_slice().into()), &room), (Ok(8), b"tea, jam"));
    assert_eq!((notes.look_up(viewer, NodeId::ROOT, b"list")?.size, create()), (8, Err(EEXIST)));

    notes.remove_entry(viewer, NodeId::ROOT, b"list", note.id)?;
    assert_eq!(notes.look_up(viewer, NodeId::ROOT, b"list"), Err(ENOENT));
    assert_eq!((Device::read(notes, reader, room.as_mut_slice().into()), &room[..2]), (Ok(2), &b"4\n"[..]));
    assert_eq!((create()?.id, write(0, b"stale")), (note.id + 1, Err(ENOENT)));
    Ok(())
}

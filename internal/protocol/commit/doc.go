// Package commit is the protocol that makes every survivor agree on each step:
// a Member for each task in a group, and a Coordinator in the driver. Both are
// pure state machines, with no I/O, clock or goroutine, and are not safe for
// concurrent use.
//
// A step ends in a wave in which every member votes and learns that all have.
// A member that sees the wave through commits. The coordinator takes no part.
//
// When anything goes wrong, a cut ends the version:
//
//  1. The coordinator revokes it.
//  2. Each member stops committing, and reports how many steps it committed.
//  3. Once every survivor has reported, the coordinator stores its decision and
//     announces it: the highest step reported is committed, and later ones fail.
//     If the cause is an abort, it is provisional until the aborting members leave or go on.
//  4. Once every survivor asks for it, the next version follows. Survivors get only
//     an amendment to the version that they have.
//
// A directive that grows with the group goes down a tree of members, as a [Blob].
//
// This is safe because a step that anyone committed had everyone's vote, and a
// member votes only when it can commit without hearing more than the decision.
package commit

// Package waitfor builds the wait-for graph of locks and their holders. It finds the deadlocks in it, and follows any
// other chain of holders to its end. It is pure, and its cost is linear in the permits and waits that it is given.
//
// A holder is stuck if it cannot end before a stuck lock is granted. A lock is stuck if stuck holders alone use up its
// limit. So a cycle through a semaphore is no deadlock while another of its holders can still end.
//
// A [Deadlock] is a set of locks and holders that would stay stuck even if all others let go. Whatever else is stuck is
// only behind one. What is not known counts as able to end, so a partial view may miss a deadlock, but never invents one.
package waitfor

// Package watchdog finds the reconciles that hang, so that their callers can go on without them.
//
// A reconcile is charged for the time that it could have spent computing since its last request to the
// API server or a database. A slow server, a frozen process and a busy machine therefore charge it little or nothing.
// When the charge reaches the timeout, the reconcile's context is cancelled, which ends any other wait.
// A reconcile that goes on even then has hung.
//
// Go cannot end a goroutine. A [Watchdog] therefore asks for a restart of the process while a reconcile
// that has hung is still running. It has one timer, which runs only while some reconcile does.
package watchdog

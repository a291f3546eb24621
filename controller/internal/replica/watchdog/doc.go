// Package watchdog finds the passes that hang, so that their callers can go on without them.
//
// A pass is charged for the time that it could have spent computing since its last request to the
// API server or a database. A slow server, a frozen process and a busy machine therefore charge it little or nothing.
// When the charge reaches the timeout, the pass's context is cancelled, which ends any other wait.
// A pass that goes on even then has hung.
//
// Go cannot end a goroutine. A [Watchdog] therefore asks for a restart of the process while a pass
// that has hung is still running. It has one timer, which runs only while some pass does.
package watchdog

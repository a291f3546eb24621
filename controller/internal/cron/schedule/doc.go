// Package schedule turns cron schedules into the moments that they name, called slots.
//
// A slot is a moment at which the zone's clocks show a time that a schedule matches. So a
// time that daylight saving leaves out gives no slot, and one that it repeats gives two.
// Every replica finds the same slots, whenever it asks.
package schedule

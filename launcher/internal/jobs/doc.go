// Package jobs lets one user's jobs be seen and steered from another terminal.
//
// While a job runs, its launcher keeps JOB.json up to date in a temporary folder that only its
// user can enter, holds a lock on JOB.lock, and takes requests at JOB.sock. A job whose lock is
// free is over: readers remove what a killed launcher has left.
//
// What outlasts a job is its [Record], under the user's state folder. That is often on a shared
// file system, so apart from the output it is written only when the job starts and ends.
package jobs

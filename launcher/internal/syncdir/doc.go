// Package syncdir gives each job, on each host, its own copy of a folder of the user's.
//
// The launcher takes a copy first, with [Freeze], and serves the hosts from that, so that a
// later edit reaches none of them. Each agent makes its own with [Open].
//
// Copies lie in the user's cache, as sync/FOLDER-KEY/JOB, beside a manifest JOB.manifest that
// lists what was put there. Whoever uses a copy holds a lock on the manifest. A new copy takes
// its files from earlier ones where it can, and asks only for the rest. That also cleans up:
// a file that is still as its manifest says is moved or removed, and any other is the job's own
// work, and stays. Every write goes through an [os.Root], so no link leads one out of the cache.
package syncdir

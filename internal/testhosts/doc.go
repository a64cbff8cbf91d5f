// Package testhosts builds a small cluster on one Linux machine, for tests that
// need real hosts: each has its own network, processes, mounts, home folder and sshd.
//
//	cluster := testhosts.New(t, 3)
//	// run: cluster.Prefix()... polaunch cluster.Flags()... PROGRAM
//	cluster.Hosts[1].CutOff()
//
// The hosts hang on a bridge in one more network namespace, where the launcher
// runs. Nothing connects to the machine's own network. No namespace has a name:
// each is held by a process that ends with the test, even a killed one, so
// clusters can run side by side and leave nothing behind.
//
// The hosts are awkward on purpose. Their names resolve only through ssh's config,
// each calls its interface something else, and all have the same address on a
// container bridge that leads nowhere.
//
// It needs root, OpenSSH, iproute2, nftables and util-linux, and for delay also ping,
// vde-switch and vde-wirefilter; a test skips without them.
package testhosts

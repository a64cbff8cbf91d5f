package e2e

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testenv"
	"github.com/polaunch/polaunch/internal/testhosts"
)

// capture records a host's traffic until the result is called.
func capture(t *testing.T, h *testhosts.Host) (packets func() string) {
	var all, notes transcript
	argv := append(h.Prefix(), testenv.Program(t, "tcpdump"), "-i", h.Interface, "-Z", "root", "-B", "65536", "--immediate-mode", "-U", "-w", "-")
	tcpdump := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	tcpdump.Stdout, tcpdump.Stderr = &all, &notes
	if err := tcpdump.Start(); err != nil {
		t.Fatal(err)
	}
	await := func(in *transcript, text string) {
		for deadline := time.Now().Add(patience); !strings.Contains(in.String(), text); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("tcpdump: %s", &notes)
			}
		}
	}
	await(&notes, "listening on")
	return func() string {
		h.Run("ping -c 1 -p " + hex.EncodeToString([]byte("the-end")) + " " + testhosts.LauncherAddress)
		await(&all, "the-end")
		_ = tcpdump.Process.Signal(os.Interrupt)
		_ = tcpdump.Wait()
		return all.String()
	}
}

func TestNothingCrossesTheNetworkInClearUnlessAsked(t *testing.T) {
	t.Parallel()
	cluster, summer := newCluster(t, 2), build(t, "e2e/testdata/summer")
	for _, nodes := range []bool{false, true} {
		for _, flags := range []string{"--encrypt=false", "", "--transport tcp"} {
			packets := capture(t, cluster.Hosts[1])
			j := site{t, cluster, nodes}.shell(flags+" -x KEY=private-key", "echo private-output; exec "+summer)
			j.printsTimes(2, "ready").openGate().exits(0)
			seen, plain := packets(), flags == "--encrypt=false"
			if strings.Contains(seen, nodeToken) || strings.Contains(seen, "private-") != plain {
				t.Errorf("with %q and nodes %t, the capture has %d private words", flags, nodes, strings.Count(seen, "private-"))
			}
		}
	}
}

// issue writes a certificate and its key, signed by a parent or by itself.
func issue(t *testing.T, parent *tls.Certificate) (pair tls.Certificate, certFile, keyFile string) {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		BasicConstraintsValid: true, IsCA: parent == nil,
	}
	parent = cmp.Or(parent, &tls.Certificate{Leaf: template, PrivateKey: key})
	write := func(kind string, der []byte) string {
		return writeFile(t, "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	certFile = write("CERTIFICATE", must.Get(x509.CreateCertificate(rand.Reader, template, parent.Leaf, public, parent.PrivateKey)))
	keyFile = write("PRIVATE KEY", must.Get(x509.MarshalPKCS8PrivateKey(key)))
	return must.Get(tls.LoadX509KeyPair(certFile, keyFile)), certFile, keyFile
}

func TestNATSServerWithAPrivateCAAndClientCertificates(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	ca, caFile, _ := issue(t, nil)
	own, _, _ := issue(t, &ca)
	_, cert, key := issue(t, &ca)
	config := &tls.Config{Certificates: []tls.Certificate{own}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AddCert(ca.Leaf)
	s := must.Get(server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, NoSigs: true, TLSConfig: config, TLSTimeout: patience.Seconds()}))
	s.Start()
	t.Cleanup(s.Shutdown)
	flags := []string{"-H", "127.0.0.2,127.0.0.3", "--nats-url", s.ClientURL(), "--nats-cert", cert, "--nats-key", key}
	run(t, slices.Concat(flags, []string{"--nats-ca", caFile, build(t, "examples/pi")})...).prints("hosts: 2")
	launch{}.start(t, append(flags, build(t, "examples/pi"))...).exits(1).endsWith("certificate")
	launch{}.start(t, slices.Concat(flags, []string{"--nats-ca", key, "true"})...).exits(2).endsWith("--nats-ca")
}

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/polaunch/polaunch/internal/testenv"
)

// startNATSCluster starts three routed servers that admit one password and one nkey.
func startNATSCluster(t *testing.T, nkey string) (servers []*server.Server, urls string) {
	var routes, clients []string
	for range 3 {
		s, err := server.NewServer(&server.Options{
			Host: "127.0.0.1", Port: -1, NoSigs: true, MaxPayload: 128 << 10,
			Users:   []*server.User{{Username: "ann", Password: "sesame"}},
			Nkeys:   []*server.NkeyUser{{Nkey: nkey}},
			Cluster: server.ClusterOpts{Name: "theirs", Host: "127.0.0.1", Port: -1, PoolSize: -1},
			Routes:  server.RoutesFromStr(strings.Join(routes, ",")),
		})
		if err != nil {
			t.Fatal(err)
		}
		s.Start()
		t.Cleanup(s.Shutdown)
		if !s.ReadyForConnections(patience) {
			t.Fatal("a NATS server did not start")
		}
		servers, routes, clients = append(servers, s), append(routes, "nats://"+s.ClusterAddr().String()), append(clients, s.ClientURL())
	}
	for deadline := time.Now().Add(patience); slices.ContainsFunc(servers, func(s *server.Server) bool { return s.NumRemotes() < 2 }); {
		if time.Now().After(deadline) {
			t.Fatal("the NATS servers did not find each other")
		}
		time.Sleep(10 * time.Millisecond)
	}
	return servers, strings.Join(clients, ",")
}

func TestTwoJobsTrainOnOneNATSCluster(t *testing.T) {
	testenv.Linux(t)
	user, _ := nkeys.CreateUser()
	seed, _ := user.Seed()
	public, _ := user.PublicKey()
	servers, urls := startNATSCluster(t, public)

	hosts := []string{"-H", "127.0.0.2:2,127.0.0.3:2,127.0.0.4:2"}
	withPassword := strings.ReplaceAll(urls, "//", "//ann:sesame@")
	jobs := []*job{
		launch{}.start(t, slices.Concat(hosts, []string{"--nats-url", urls, "--nats-creds", writeFile(t, "user.nk", string(seed))}, shortTraining)...),
		launch{env: []string{"POLAUNCH_NATS_URL=" + withPassword}}.start(t, slices.Concat(hosts, []string{"-vv"}, shortTraining)...),
	}
	var sent, carried int64
	for _, j := range jobs {
		got := j.trained()
		sameWeightsAsOneHost(t, got, 3, 6)
		sent += got.BytesSent["nats"]
		if strings.Contains(j.stderr.String(), "sesame") {
			t.Error("the password is in the log")
		}
	}
	for _, s := range servers {
		stats, err := s.Varz(nil)
		if err != nil {
			t.Fatal(err)
		}
		carried += stats.InBytes
	}
	if sent == 0 || carried < sent {
		t.Errorf("the jobs sent %d bytes over NATS, and the cluster took in %d", sent, carried)
	}

	j := launch{}.start(t, slices.Concat(hosts, []string{"--nats-url", strings.ReplaceAll(withPassword, "sesame", "barley")}, shortTraining)...)
	if j.wait() == 0 || strings.Contains(j.stderr.String(), "barley") {
		t.Error("a wrong password worked, or was printed")
	}
	j.endsWith("uthorization")
}

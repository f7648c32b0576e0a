package topology_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/copse/copse/topology"
)

// on returns a topology with a member for each letter, which names its host.
func on(hosts string, shape topology.Shape) *topology.Topology {
	t := &topology.Topology{Shape: shape}
	for rank, host := range hosts {
		t.Members = append(t.Members, topology.Member{ID: "task-" + strconv.Itoa(rank), Host: string(host)})
	}
	return t
}

func TestTreeParents(t *testing.T) {
	for _, c := range []struct {
		hosts string
		shape topology.Shape
		root  int
		want  []int
	}{
		{"a", topology.Shape{}, 0, []int{-1}},
		{"aaaaaaaa", topology.Shape{}, 0, []int{-1, 0, 0, 1, 1, 2, 2, 3}},
		{"aaaaaaaa", topology.Shape{}, 5, []int{5, 5, 0, 0, 1, -1, 1, 2}},
		{"aaaaaaaa", topology.Shape{FanOut: 3}, 0, []int{-1, 0, 0, 0, 1, 1, 1, 2}},
		{"aaaa", topology.Shape{FanOut: 1}, 3, []int{3, 0, 1, -1}},
		{"abab", topology.Shape{Flat: true, FanOut: 1}, 1, []int{1, -1, 1, 1}},
		{"abcdefg", topology.Shape{}, 0, []int{-1, 0, 0, 1, 1, 2, 2}},
		{"ababab", topology.Shape{}, 0, []int{-1, 2, 0, 1, 0, 1}},
		{"aabb", topology.Shape{}, 3, []int{3, 0, 3, -1}},
	} {
		if got := on(c.hosts, c.shape).Tree(c.root).Parent; !slices.Equal(got, c.want) {
			t.Errorf("%s, %+v, root %d: got %v; want %v", c.hosts, c.shape, c.root, got, c.want)
		}
	}
}

func TestTreeOnOneHostFillsLevelByLevel(t *testing.T) {
	for hosts := "a"; len(hosts) <= 40; hosts += "a" {
		for fanOut := 1; fanOut <= 5; fanOut++ {
			for root := range len(hosts) {
				tree := on(hosts, topology.Shape{FanOut: fanOut}).Tree(root)
				queue := []int{root}
				for i := 0; i < len(queue); i++ {
					children := tree.Children[queue[i]]
					if len(children) != min(fanOut, len(hosts)-len(queue)) {
						t.Fatalf("fan-out %d: rank %d has a gap or too many children in %+v", fanOut, queue[i], tree)
					}
					queue = append(queue, children...)
				}
				if !slices.IsSorted(queue[1:]) {
					t.Fatalf("the levels are out of rank order: %v", queue)
				}
			}
		}
	}
}

func TestTreesOnManyHosts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		hosts, choices := make([]byte, 1+random.IntN(50)), 1+random.IntN(26)
		for i := range hosts {
			hosts[i] = 'a' + byte(random.IntN(choices))
		}
		shape := topology.Shape{Flat: random.IntN(5) == 0, FanOut: 1 + random.IntN(4)}
		root := random.IntN(len(hosts))
		tree := on(string(hosts), shape).Tree(root)
		fail := func(problem string) {
			t.Helper()
			t.Fatalf("%s, %+v: %s in %+v", hosts, shape, problem, tree)
		}

		if !reflect.DeepEqual(tree, on(string(hosts), shape).Tree(root)) {
			fail("two members would disagree")
		}
		reached := slices.Compact(slices.Sorted(slices.Values(tree.Subtree(root))))
		if tree.Root != root || tree.Parent[root] != -1 || len(reached) != len(hosts) || len(tree.Subtree(root)) != len(hosts) {
			fail("the root does not reach each rank once")
		}
		entered := map[byte]bool{hosts[root]: true}
		for parent, children := range tree.Children {
			if shape.Flat && parent != root && len(children) > 0 || !shape.Flat && len(children) > shape.FanOut {
				fail("a rank has too many children")
			}
			for _, child := range children {
				if tree.Parent[child] != parent {
					fail("parents and children disagree")
				}
				if host := hosts[child]; !shape.Flat && host != hosts[parent] {
					if entered[host] {
						fail("a second link enters a host")
					}
					entered[host] = true
				}
			}
		}
	}
}

// A relay passes on one child's subtree after another, and relies on this order.
func TestSubtreeIsDepthFirst(t *testing.T) {
	tree := on("aaaaaaaaaa", topology.Shape{}).Tree(0)
	for rank, want := range map[int][]int{0: {0, 1, 3, 7, 8, 4, 9, 2, 5, 6}, 1: {1, 3, 7, 8, 4, 9}, 9: {9}} {
		if got := tree.Subtree(rank); !slices.Equal(got, want) {
			t.Errorf("Subtree(%d) = %v; want %v", rank, got, want)
		}
	}
}

func TestShare(t *testing.T) {
	for _, n := range []int{0, 1, 7, 10_000} {
		for k := 1; k <= 99; k++ {
			_, first := topology.Share(n, k, 0)
			end, previous := 0, first
			for i := range k {
				lo, hi := topology.Share(n, k, i)
				if count := hi - lo; lo != end || count < 0 || count > previous || count < first-1 {
					t.Fatalf("Share(%d, %d, %d) = %d, %d, after a share of %d that ends at %d", n, k, i, lo, hi, previous, end)
				}
				end, previous = hi, hi-lo
			}
			if end != n {
				t.Fatalf("%d tasks share %d of %d items", k, end, n)
			}
		}
	}
}

func TestRank(t *testing.T) {
	top := on("aaa", topology.Shape{})
	for want, m := range top.Members {
		if rank, ok := top.Rank(m.ID); !ok || rank != want {
			t.Errorf("Rank(%q) = %d, %v", m.ID, rank, ok)
		}
	}
	if _, ok := top.Rank("task-3"); ok {
		t.Error("a stranger has a rank")
	}
}

func TestChangesExist(t *testing.T) {
	joined, left := topology.Changes{Joined: []string{"a"}}, topology.Changes{Left: []topology.Departure{{ID: "a"}}}
	if none := (topology.Changes{}); none.Exist() || !joined.Exist() || !left.Exist() {
		t.Errorf("none: %v, joined: %v, left: %v", none.Exist(), joined.Exist(), left.Exist())
	}
}

func TestEveryReasonHasItsOwnWords(t *testing.T) {
	seen := map[string]bool{}
	for r := topology.Reason(0); r <= topology.Expelled; r++ {
		if seen[r.String()] {
			t.Errorf("reason %d repeats %q", r, r)
		}
		seen[r.String()] = true
	}
}

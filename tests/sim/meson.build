# The linker sends the product's calls of these to __wrap_NAME, in outside.c, memory.c and wire.c.
substituted = [
  'arc4random_buf',
  'arena_on_heap',
  'clock_cycles',
  'crypto_shorthash_siphash24',
  'rte_eal_has_hugepages',
  'rte_eth_dev_close',
  'rte_eth_dev_info_get',
  'rte_free',
  'rte_mempool_free',
  'rte_pktmbuf_pool_create',
  'rte_zmalloc_socket',
  'time',
]
wraps = []
foreach name : substituted
  wraps += '-Wl,--wrap=' + name
endforeach

sim = executable('sim',
  files('cases.c', 'daemon.c', 'faults.c', 'ledger.c', 'main.c', 'memory.c', 'outside.c', 'peer.c',
        'reach.c', 'receivers.c', 'roles.c', 'routes.c', 'run.c', 'senders.c', 'tunnels.c', 'wire.c'),
  c_args: ['-Wno-missing-prototypes', '-Wno-missing-field-initializers'],
  link_args: wraps,
  dependencies: [control, ring_driver, xxhash])

test('sim', sim, args: ['1', get_option('b_sanitize') == 'none' ? '1000' : '200'], timeout: 300)
foreach name : ['address-returns', 'routes-change-twice', 'failover-in-handshake']
  test('sim-' + name, sim, args: ['-c', name, '1', '10'], timeout: 300)
endforeach
test('sim-replay', find_program('replay.sh'), args: sim, timeout: 300)

"""What `everything` times: each command's arguments, and the same call from Python.

`g` is the package and `c()` a connection. Each way runs in a folder of its own, from top to bottom.
"""

SITE = "g.read_site_file('site.yaml')"
CUT = f"g.simulate(c(), {SITE}, demand_response=g.read_demand_response('cut.yaml'))"
USAGE = "SELECT user_name, sum(core_hours) FROM usage_daily GROUP BY 1"
# It is replaced by a time at which nine tenths of the jobs have been submitted.
MOMENT = "MOMENT"
HARVESTED = "--config h.yaml --store h.duckdb"

# The later ones need these.
SET_UP = ("import", "import-hosts")
# These take as long with any store.
SIZELESS = ("--help", "init", "probe", "demo")
# Only the shape "accounts" gives the jobs' own store the rules.
RULES = "import-rules beside the jobs"
# What the jobs' shape can slow down.
BY_SHAPE = (
    *("perf", "perf --findings", "profile --json", "plan", "characterize", "usage", "usage --utilization", "waste"),
    *("metrics", "report", "statement", "calibrate", "forecast", "simulate", "remove-user"),
)
COMMANDS = {
    "--help": ("--help", None),
    "init": ("init --config new.yaml", "g.init('new.yaml')"),
    "probe": ("probe --out probe.jsonl -- true", "g.probe(['true'], 'probe.jsonl')"),
    "demo": ("demo", "g.demo()"),
    "import": ("import jobs.csv --site big", "g.import_files('jobs.csv', site='big')"),
    "import again": ("import jobs.csv --site big", "g.import_files('jobs.csv', site='big')"),
    "import, no ids": ("import no-ids.csv --store 1.duckdb", "g.import_files('no-ids.csv', '1.duckdb')"),
    "import small files": ("import small --store 2.duckdb", "g.import_files('small', '2.duckdb')"),
    "import wide records": ("import wide.txt --store 3.duckdb", "g.import_files('wide.txt', '3.duckdb')"),
    "import wide JSON": ("import ads.json --store 4.duckdb", "g.import_files('ads.json', '4.duckdb')"),
    "import-hosts": ("import-hosts hosts.csv", "g.import_hosts(['hosts.csv'])"),
    "import-rules": (
        "import-rules rules --site big --store 6.duckdb",
        "g.import_rules('rules', '6.duckdb', site='big')",
    ),
    RULES: ("import-rules rules --site big", "g.import_rules('rules', site='big')"),
    "check": ("check --config h.yaml", "g.check('h.yaml')"),
    "harvest": (f"harvest {HARVESTED}", "g.harvest('h.yaml', 'h.duckdb')"),
    "status": (f"status {HARVESTED}", "g.status('h.yaml', 'h.duckdb')"),
    "reharvest": (
        f"reharvest --since 2025-01-01 {HARVESTED}",
        "g.reharvest(datetime(2025, 1, 1), None, 'h.yaml', 'h.duckdb')",
    ),
    "remove-source": ("remove-source table --yes --store h.duckdb", "g.remove_source('table', 'h.duckdb')"),
    "daemon": ("daemon --config h.yaml --store d.duckdb", "g.daemon('h.yaml', 'd.duckdb')"),
    "sql": (f"sql '{USAGE}'", f"g.sql('{USAGE}')"),
    "sql, every row": ("sql 'FROM jobs' --format csv", None),
    "save-view": (f"save-view usage '{USAGE}'", f"g.save_view('usage', '{USAGE}')"),
    "drop-view": ("drop-view usage", "g.drop_view('usage')"),
    "perf": ("perf", "g.perf(c())"),
    "perf --findings": ("perf --findings", "g.perf_findings(c())"),
    "profile": ("profile", "g.profile(c())"),
    "profile --json": ("profile --json", None),
    "plan": ("plan --workload 'app1*' --jobs 100000", "g.plan(c(), workload='app1*', jobs=100000)"),
    "characterize": ("characterize", "g.characterize(c())"),
    "usage": ("usage --by account,month", "g.usage(c(), by='account,month')"),
    "usage --utilization": ("usage --utilization", "g.utilization(c())"),
    "waste": ("waste", "g.waste(c())"),
    "apel": (
        "apel --month 2025-01 --hs23 10 --vo grid --zero-cpu --out apel",
        "g.apel(c(), months='2025-01', hs23=10, vos={'*': 'grid'}, zero_cpu=True, out='apel')",
    ),
    "metrics": (f"metrics --at {MOMENT}", f"g.metrics(c(), at='{MOMENT}')"),
    "report": ("report --out report.html", "g.report(c(), out='report.html')"),
    "statement": ("report --group group0 --out group.html", "g.report(c(), group='group0', out='group.html')"),
    "calibrate": ("calibrate --site big", "g.calibrate(c(), 'big')"),
    "validate": ("validate", "g.validate(c())"),
    "validate --forecasts": ("validate --forecasts", "g.backtest(c())"),
    "forecast": (f"forecast --site big --at {MOMENT}", f"g.forecast(c(), 'big', at='{MOMENT}')"),
    "forecast --job": (
        f"forecast --at {MOMENT} --job 'cores=8 time=1h'",
        f"g.forecast_submission(c(), jobs=['cores=8 time=1h'], at='{MOMENT}')",
    ),
    "forecast --finish": (f"forecast --at {MOMENT} --finish", f"g.forecast_finish(c(), at='{MOMENT}')"),
    "simulate": ("simulate site.yaml", f"g.simulate(c(), {SITE})"),
    "simulate --jobs-out": ("simulate site.yaml --jobs-out out.csv", f"g.simulate(c(), {SITE}).jobs"),
    "simulate, Python policy": (
        "simulate site.yaml --policy in_order:InOrder",
        f"g.simulate(c(), {SITE}, policy='in_order:InOrder')",
    ),
    "simulate --demand-response": ("simulate site.yaml --demand-response cut.yaml --json", f"{CUT}.document()"),
    "simulate --load, 3 reruns": (
        "simulate site.yaml --load 1.1 --reruns 3 --page what-if.html",
        f"g.write_what_if_page(g.simulate(c(), {SITE}, load=1.1, reruns=3), 'what-if.html')",
    ),
    "fewest-nodes": (
        "fewest-nodes site.yaml --type all --p95-wait 1h --reruns 0",
        f"g.fewest_nodes(c(), {SITE}, node_type='all', p95_wait='1h', reruns=0)",
    ),
    "sweep, 2 runs": (
        "sweep site.yaml --vary policy=easy,sjf",
        f"g.sweep(c(), {SITE}, vary={{'policy': ['easy', 'sjf']}})",
    ),
    "export parquet": ("export --format parquet --out parquet", "g.export(c(), 'parquet', 'parquet')"),
    "import parquet": ("import parquet --store 5.duckdb", "g.import_files('parquet', '5.duckdb')"),
    "export swf": ("export --format swf --out out.swf", "g.export(c(), 'swf', 'out.swf')"),
    "export batsim": ("export site.yaml --format batsim --out b", f"g.export(c(), 'batsim', 'b', site={SITE})"),
    "backup": ("backup --out copy.duckdb", "g.backup('copy.duckdb')"),
    "mend": ("mend", "g.mend()"),
    "retry-rejects": ("retry-rejects", "g.retry_rejects()"),
    "remove-user": ("remove-user user1 --pseudonymize --yes", "g.remove_user('user1', pseudonymize=True)"),
}

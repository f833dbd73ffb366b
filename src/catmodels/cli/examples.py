"""The examples at the end of each command's help."""

EXAMPLES = {
    "catmodels": """
  catmodels fit gcm,prototype data/ --dims size,angle --category label --response key --by file
  catmodels models gcm
  catmodels fit --help""",
    "fit": """
  One row per trial and one file per participant, with a report:
    catmodels fit gcm,prototype data/ --dims size,angle --category label --response key --by file --out fits
  Counts, with coordinates in a second table:
    catmodels fit gcm counts.csv --stimuli mds.csv --on stimulus --dims x,y --category label \\
        --counts A=n_a,B=n_b --set metric=euclidean --free bias
  Decision bounds for each block of 100 trials, with the keys d and k for A and B:
    catmodels fit guess,unidimensional,linear trials.csv --dims x,y --category label --response key \\
        --map d=A,k=B --by subject,block --block-size 100
  Two versions of one model, with one sensitivity for all participants:
    catmodels fit gcm,gcm:gamma=1 trials.xlsx --dims x,y --category label --response key \\
        --by subject --share sensitivity""",
    "compare": """
  catmodels compare gcm:gamma=1,gcm trials.csv --dims x,y --category label --response key --by subject --method lrt
  catmodels compare gcm,prototype,linear data/ --dims x,y --category label --response key --by file --method cv""",
    "recover": """
  catmodels recover gcm:gamma=1,prototype items.csv --dims x,y --category label --repeats 20 \\
      --draw sensitivity=1..4 --out recovery""",
    "design": """
  catmodels design gcm,rulex pool.csv --dims x,y --training 7 --transfer 9 --repeats 3 --out items.csv""",
    "study": """
  catmodels study study.yaml --out results
  catmodels study study.yaml --out results --profile slurm --resource slurm_partition=short""",
    "predict": """
  catmodels predict gcm items.csv --dims x,y --category label --set sensitivity=2 --set gamma=1 --set attention=.7,.3
  catmodels predict fits/fit.json new_items.csv""",
    "simulate": """
  catmodels simulate alcove:sensitivity=4:phi=2:learning_rate=.1:attention_rate=.05 items.csv \\
      --dims x,y --category label --blocks 16 --participants 30 --out trials.csv
  catmodels simulate fits/fit.json new_items.csv --repeats 10""",
    "mds": """
  catmodels mds ratings.csv --similarities --ceiling 9 --dimensions 3
  catmodels mds ratings.csv --similarities --ceiling 9 --target items.csv --target-dims size,angle --on item
  catmodels mds distances.csv --distances --scale ordinal --metric cityblock --out points.csv""",
    "models": """
  catmodels models
  catmodels models alcove""",
    "reproduce": """
  catmodels reproduce --out papers""",
}

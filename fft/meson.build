subdir('cpu')
subdir('cuda')
subdir('partitioned')
